#include "lifecycle.hpp"

#include <stdio_ext.h>
#include <unistd.h>

#include <cstdio>
#include <iostream>
#include <stdexcept>

// The head of glibc's list of open streams. It is exported, but no installed header declares it.
extern "C" FILE* _IO_iter_begin() noexcept;

namespace weft::detail::lifecycle {
namespace {

using namespace std::chrono_literals;

enum class Phase : std::uint8_t { normal, exiting, forkedChild };

constinit std::atomic<Phase> phase{Phase::normal};
constinit std::atomic<int> exitStatus{0};
constinit std::atomic<pid_t> exitingThreadId{0};
// Not on the line of the above, which fibers read.
alignas(cacheLine) constinit std::atomic<int> threadsThatMayNeedAFiber{0};

// An ordinary thread may yet end such a wait, so it gets this long.
constexpr auto exitTimeout = 1000ms;

}  // namespace

void beginExit(int status) noexcept {
  exitStatus.store(status);
  exitingThreadId.store(osThreadId());
  phase.store(Phase::exiting);
}

void beginForkedChild() noexcept { phase.store(Phase::forkedChild); }

bool inForkedChild() noexcept { return phase.load() == Phase::forkedChild; }

bool halted() noexcept { return phase.load() != Phase::normal; }

[[gnu::noinline]] void refuseInForkedChild() {
  if (!inForkedChild()) return;
  throw std::logic_error(
      "weft: this process is the child of a fork, and the runtime's threads stayed in the parent; "
      "call exec, or fork before the first use of Weft");
}

std::optional<pid_t> exitingThread() noexcept {
  if (phase.load() != Phase::exiting) return std::nullopt;
  return exitingThreadId.load();
}

ThreadWait::ThreadWait(WaitReason reason) noexcept : reason_(reason) {
  if (mayNeedAFiber()) threadsThatMayNeedAFiber.fetch_add(1);
}

ThreadWait::~ThreadWait() {
  if (mayNeedAFiber()) threadsThatMayNeedAFiber.fetch_sub(1);
}

bool ThreadWait::mayNeedAFiber() const noexcept {
  return reason_ != WaitReason::sleep && reason_ != WaitReason::socket &&
         reason_ != WaitReason::descriptor;
}

RealTime ThreadWait::exitDeadline() const noexcept {
  if (!mayNeedAFiber() || !exitingThread() || exitingThread() != osThreadId())
    return RealTime::max();
  // Only a short timeout can still end a wait for a task.
  const bool forTask = reason_ == WaitReason::join || reason_ == WaitReason::executor;
  return RealClock::now() + (forTask ? 20ms : exitTimeout);
}

bool anyThreadMayNeedAFiber() noexcept { return threadsThatMayNeedAFiber.load() != 0; }

void leaveNow() noexcept {
  // These have buffers of their own once sync_with_stdio is off.
  auto flush = [](auto& stream) {
    if (auto* buffer = stream.rdbuf()) buffer->pubsync();
  };
  flush(std::cout);
  flush(std::clog);
  flush(std::wcout);
  flush(std::wclog);
  // No lock is taken. fflush(nullptr), and fcloseall from glibc 2.38, would wait for a thread that
  // reads stdin, and an exit that already waits for such a thread holds the lock of the list.
  for (FILE* stream = _IO_iter_begin(); stream; stream = stream->_chain) {
    if (__fpending(stream) != 0) fflush_unlocked(stream);
  }
  _exit(exitStatus.load());
}

}  // namespace weft::detail::lifecycle
