#include "lifecycle.hpp"

#include <unistd.h>

#include <cstdio>
#include <iostream>
#include <stdexcept>

#include "opaque.hpp"

namespace weft::detail::lifecycle {
namespace {

using namespace std::chrono_literals;

enum class Phase : std::uint8_t { normal, exiting, forkedChild };

constinit std::atomic<Phase> phase{Phase::normal};
constinit std::atomic<int> exitStatus{0};
WEFT_THREAD_LOCAL bool isExitingThread = false;

// An ordinary thread may yet end such a wait, so it gets this long.
constexpr auto patience = 1s;

}  // namespace

void beginExit(int status) noexcept {
  exitStatus.store(status);
  isExitingThread = true;
  phase.store(Phase::exiting);
}

void beginForkedChild() noexcept { phase.store(Phase::forkedChild); }

bool inForkedChild() noexcept { return phase.load() == Phase::forkedChild; }

bool halted() noexcept { return phase.load() != Phase::normal; }

void refuseInForkedChild() {
  if (!inForkedChild()) return;
  throw std::logic_error(
      "weft: this process is the child of a fork, and the runtime's threads stayed in the parent; "
      "call exec, or fork before the first use of Weft");
}

RealTime endOfPatience(WaitReason reason) noexcept {
  if (!isExitingThread) return RealTime::max();
  switch (reason) {
    case WaitReason::sleep:
    case WaitReason::socket:
      return RealTime::max();
    case WaitReason::join:
    case WaitReason::executor:
      return RealClock::now() + 20ms;  // Only a short timeout can end these.
    default:
      return RealClock::now() + patience;
  }
}

void leaveNow() noexcept {
  // These have buffers of their own once sync_with_stdio is off.
  auto flush = [](auto& stream) {
    if (auto* buffer = stream.rdbuf()) buffer->pubsync();
  };
  flush(std::cout);
  flush(std::clog);
  flush(std::wcout);
  flush(std::wclog);
  // The flush that exit itself does. fflush(nullptr) would wait for a thread that reads stdin.
  fcloseall();
  _exit(exitStatus.load());
}

}  // namespace weft::detail::lifecycle
