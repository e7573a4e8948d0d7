#pragma once

// Defined by higher layers. These are needed before there is a scheduler, whose own upward calls go
// through `SchedulerObserver`.

#include "sched/src/base/for_hooks.hpp"

namespace weft::detail {

/// Builds and publishes the scheduler, unless another thread has done so.
void startRuntime();

/// Says whether the end of the calling thread's `thread_local` objects means that it called `exit`.
WEFT_FOR_HOOKS void watchThreadForExit(bool watch) noexcept;

/// Destroys the calling OS thread's `Local` values. Call it at the thread's end.
void clearOsThreadLocals() noexcept;
/// Has that done among the `thread_local` destructors. It waits for the dynamic loader.
void clearLocalsAtThreadEnd() noexcept;

}  // namespace weft::detail
