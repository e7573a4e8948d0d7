#pragma once

// Defined by the runtime layer. These are needed before there is a scheduler, whose own upward
// calls go through `SchedulerObserver`.

#include "sched/src/base/for_hooks.hpp"

namespace weft::detail {

/// Builds and publishes the scheduler, unless another thread has done so.
void startRuntime();

/// Has the carriers stopped before any static is destroyed. Call it just before libc's `exit`.
WEFT_FOR_HOOKS void watchThreadForExit() noexcept;

// For `lifecycle::ExitWait`.
WEFT_FOR_HOOKS void beginWaitInExit(bool needsFibers) noexcept;
WEFT_FOR_HOOKS void endWaitInExit() noexcept;

}  // namespace weft::detail
