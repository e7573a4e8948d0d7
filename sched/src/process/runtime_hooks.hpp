#pragma once

// Defined by the runtime layer, which puts the parts together.

#include <cstddef>

#include "sched/src/base/for_hooks.hpp"

namespace weft::detail {

/// On the delay scheduler's thread, once for each stall.
void countStall() noexcept;
/// Then at each tick for as long as the stall lasts, until it returns true.
bool offerStallForReport(std::size_t carrier) noexcept;

/// Builds and publishes the scheduler, unless another thread has done so.
void startRuntime();

/// On a carrier's own stack. The first use of an allocator on a thread leaves thread-local
/// addresses behind, which on a fiber's stack would keep that fiber from migrating.
void warmUpCarrier() noexcept;

/// Whether the end of the calling thread's `thread_local` objects means that it has called `exit`.
WEFT_FOR_HOOKS void watchThreadForExit(bool watch) noexcept;

}  // namespace weft::detail
