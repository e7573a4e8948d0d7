#include "exit_watchdog.hpp"

#include <fstream>
#include <string>
#include <utility>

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

}  // namespace

RealTime ExitWatchdog::runIfDue(RealTime now) noexcept {
  const auto exiting = lifecycle::exitingThread();
  if (!exiting) return RealTime::max();
  if (now < nextLook_) return nextLook_;
  nextLook_ = now + interval;

  const std::string thread = "/proc/self/task/" + std::to_string(*exiting);
  const bool blocked = lifecycle::anyThreadMayNeedAFiber() && waitsWithoutLimit(thread);
  const std::uint64_t before =
      std::exchange(timesScheduled_, blocked ? contextSwitches(thread) : 0);
  looksWithoutProgress_ = blocked && before == timesScheduled_ ? looksWithoutProgress_ + 1 : 0;
  if (looksWithoutProgress_ == looksUntilLeaving) lifecycle::leaveNow();
  return nextLook_;
}

}  // namespace weft::detail
