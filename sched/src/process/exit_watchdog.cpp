#include "exit_watchdog.hpp"

#include <filesystem>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include "lifecycle.hpp"

namespace weft::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto interval = 100ms;
constexpr int looksUntilLeaving = 10;

// Joins and locks are futex waits with no timeout. The file has the call's number and arguments.
bool waitsWithoutLimit(const std::string& thread) {
  long number = -1;
  std::uint64_t argument = 0;
  std::ifstream call(thread + "/syscall");
  call >> number >> std::hex >> argument >> argument >> argument >> argument;
  return call && number == SYS_futex && argument == 0;
}

std::uint64_t contextSwitches(const std::string& thread) {
  std::ifstream status(thread + "/status");
  std::uint64_t count = 0;
  for (std::string word; status >> word;) {
    if (word == "voluntary_ctxt_switches:") status >> count;
  }
  return count;
}

// The program's threads, if all of them wait without limit: nothing is left that could wake one.
std::vector<std::string> threadsIfAllWait() {
  std::vector<std::string> threads;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task", error)) {
    std::string name;
    std::ifstream(entry.path() / "comm") >> name;
    if (name.starts_with("iou-") || (name.starts_with("weft-") && name != "weft-blocking"))
      continue;
    if (!waitsWithoutLimit(entry.path())) return {};
    threads.push_back(entry.path());
  }
  return threads;
}

}  // namespace

RealTime ExitWatchdog::runIfDue(RealTime now) noexcept try {
  const auto exiting = lifecycle::exitingThread();
  if (!exiting) return RealTime::max();
  if (now < nextLook_) return nextLook_;
  nextLook_ = now + interval;

  const std::string thread = "/proc/self/task/" + std::to_string(*exiting);
  std::vector<std::string> blocked;
  if (waitsWithoutLimit(thread)) {
    blocked = lifecycle::anyThreadMayNeedAFiber() ? std::vector{thread} : threadsIfAllWait();
  }
  const std::uint64_t before = std::exchange(timesScheduled_, 0);
  for (const std::string& each : blocked) timesScheduled_ += contextSwitches(each);
  const bool stuck = !blocked.empty() && before == timesScheduled_;
  looksWithoutProgress_ = stuck ? looksWithoutProgress_ + 1 : 0;
  if (looksWithoutProgress_ == looksUntilLeaving) lifecycle::leaveNow();
  return nextLook_;
} catch (const std::exception&) {
  return nextLook_;  // Lack of memory may be why the program exits. It keeps its status.
}

}  // namespace weft::detail
