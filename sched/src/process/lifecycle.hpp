#pragma once

#include <sys/types.h>

#include <optional>

#include "sched/src/base/for_hooks.hpp"
#include "sched/src/base/kernel.hpp"
#include "sched/src/base/wait_reason.hpp"

/// The two states of a process in which virtual threads no longer run: exiting, and the child of a
/// fork.
namespace weft::detail::lifecycle {

/// On the thread that called `exit`, before the carriers are stopped.
void beginExit(int status) noexcept;
/// In the child, if the parent had started the runtime.
void beginForkedChild() noexcept;

[[nodiscard]] bool inForkedChild() noexcept;
/// True in both states. Weft's own destructors do not wait then.
[[nodiscard]] WEFT_FOR_HOOKS bool halted() noexcept;

/// Throws `std::logic_error` in a forked child.
void refuseInForkedChild();

[[nodiscard]] WEFT_FOR_HOOKS std::optional<pid_t> exitingThread() noexcept;

/// An ordinary thread's wait, which after the stop may be for a virtual thread that will never run.
class ThreadWait {
 public:
  explicit ThreadWait(WaitReason reason) noexcept;
  ~ThreadWait();
  ThreadWait(const ThreadWait&) = delete;
  ThreadWait& operator=(const ThreadWait&) = delete;

  /// When the exiting thread should give it up. Never, for any other thread.
  [[nodiscard]] RealTime exitDeadline() const noexcept;

 private:
  [[nodiscard]] bool mayNeedAFiber() const noexcept;

  WaitReason reason_;
};

[[nodiscard]] bool anyThreadMayNeedAFiber() noexcept;

/// Flushes the standard streams and ends the process with the status given to `exit`, skipping
/// what is left of the static destructors.
[[noreturn]] WEFT_FOR_HOOKS void leaveNow() noexcept;

}  // namespace weft::detail::lifecycle
