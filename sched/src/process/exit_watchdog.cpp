#include "exit_watchdog.hpp"

#include <utility>
#include <vector>

#include "lifecycle.hpp"
#include "proc.hpp"

namespace weft::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto interval = 100ms;
constexpr int looksUntilLeaving = 10;

// Joins and locks are futex waits with no timeout.
bool waitsWithoutLimit(pid_t thread) {
  const std::optional<proc::BlockedAt> blocked = proc::blockedAt(thread);
  return blocked && blocked->systemCall == SYS_futex && blocked->arguments[3] == 0;
}

// The program's threads, if all of them wait without limit: nothing is left that could wake one.
std::vector<pid_t> threadsIfAllWait() {
  std::vector<pid_t> threads;
  for (const pid_t thread : proc::threads()) {
    const auto status = proc::statusOf(thread).value_or(proc::ThreadStatus());
    const std::string_view name = status.name();
    if (name.starts_with("iou-") || (name.starts_with("weft-") && name != "weft-blocking"))
      continue;
    if (!waitsWithoutLimit(thread)) return {};
    threads.push_back(thread);
  }
  return threads;
}

}  // namespace

RealTime ExitWatchdog::runIfDue(RealTime now) noexcept try {
  const auto exiting = lifecycle::exitingThread();
  if (!exiting) return RealTime::max();
  if (now < nextLook_) return nextLook_;
  nextLook_ = now + interval;

  const pid_t thread = *exiting;
  std::vector<pid_t> blocked;
  if (waitsWithoutLimit(thread)) {
    blocked = lifecycle::anyThreadMayNeedAFiber() ? std::vector{thread} : threadsIfAllWait();
  }
  const std::uint64_t before = std::exchange(timesScheduled_, 0);
  for (const pid_t each : blocked) timesScheduled_ += proc::timesBlocked(each);
  const bool stuck = !blocked.empty() && before == timesScheduled_;
  looksWithoutProgress_ = stuck ? looksWithoutProgress_ + 1 : 0;
  if (looksWithoutProgress_ == looksUntilLeaving) lifecycle::leaveNow();
  return nextLook_;
} catch (const std::exception&) {
  return nextLook_;  // Lack of memory may be why the program exits. It keeps its status.
}

}  // namespace weft::detail
