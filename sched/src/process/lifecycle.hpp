#pragma once

#include <sys/types.h>

#include <cstdint>
#include <weft/detail/carrier_head.hpp>

#include "runtime_hooks.hpp"
#include "sched/src/base/for_hooks.hpp"

/// The two states in which a process can end up: exiting, and the child of a fork.
namespace weft::detail::lifecycle {

/// Makes the caller the exiting thread. Returns false unless the process was in neither state.
[[nodiscard]] bool beginExit() noexcept;
/// In the child, if the parent had started the runtime.
void beginForkedChild() noexcept;

[[nodiscard]] WEFT_FOR_HOOKS bool inForkedChild() noexcept;
/// Throws `std::logic_error` in a forked child.
void refuseInForkedChild();

[[nodiscard]] bool exiting() noexcept;
[[nodiscard]] WEFT_FOR_HOOKS bool onExitingThread() noexcept;
/// The kernel's id for the exiting thread, or zero until `beginExit` has recorded it.
[[nodiscard]] pid_t exitingThread() noexcept;
/// The fiber that called `exit`, if one did. It goes on as an ordinary thread, and never ends.
[[nodiscard]] FiberHead* exitingFiber() noexcept;

/// Whether a wait is known to be for a virtual thread.
enum class NeedsFibers : bool { perhaps, yes };

/// Surrounds a wait of an ordinary thread. On the exiting one it lets virtual threads run, at once
/// if they are known to be needed and otherwise if the wait is long, and stops them afterwards.
class ExitWait {
 public:
  explicit ExitWait(NeedsFibers needs) noexcept : exits_(onExitingThread()) {
    if (exits_) beginWaitInExit(needs == NeedsFibers::yes);
  }
  ~ExitWait() {
    if (exits_) endWaitInExit();
  }
  ExitWait(const ExitWait&) = delete;
  ExitWait& operator=(const ExitWait&) = delete;

 private:
  bool exits_;
};

}  // namespace weft::detail::lifecycle
