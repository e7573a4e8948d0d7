#include "report.hpp"

#include <algorithm>
#include <filesystem>
#include <iomanip>

namespace health {
namespace {

using Seconds = std::chrono::duration<double>;
using Milliseconds = std::chrono::duration<double, std::milli>;

auto osThreadCount() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

}  // namespace

Report::Report(const std::vector<Target>& targets, bool changesOnly)
    : targets_(targets), changesOnly_(changesOnly), wasUp_(targets.size(), true) {
  for (const Target& target : targets) {
    nameWidth_ = std::max(nameWidth_, static_cast<int>(target.name.size()));
  }
}

void Report::print(const Round& round, std::ostream& out) {
  if (++rounds_ == 1) firstBegan_ = round.began;
  const std::size_t down = round.downCount();
  out << std::fixed << std::setprecision(2) << "round " << rounds_ << " at "
      << Seconds(round.began - firstBegan_).count() << " s: " << targets_.size() - down << " up, "
      << down << " down, in " << Milliseconds(round.took).count() << " ms, on " << osThreadCount()
      << " OS threads\n";

  for (std::size_t i = 0; i < targets_.size(); ++i) {
    const Probe& probe = round.probes[i];
    const bool isUp = !probe.fault;
    const bool changed = isUp != wasUp_[i];
    wasUp_[i] = isUp;
    if (changesOnly_ && !changed) continue;
    out << (isUp ? "  up    " : "  DOWN  ") << std::left << std::setw(nameWidth_)
        << targets_[i].name << std::right << std::setw(10) << Milliseconds(probe.took).count()
        << " ms";
    if (!isUp) out << "  " << *probe.fault;
    if (changed && rounds_ > 1) out << (isUp ? "  (came back)" : "  (went down)");
    out << '\n';
  }
  out.flush();
}

}  // namespace health
