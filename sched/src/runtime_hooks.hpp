#pragma once

// Defined by the runtime layer, which puts the parts together.

namespace weft::detail {

/// Builds and publishes the scheduler, unless another thread has done so.
void startRuntime();

/// Whether the end of the calling thread's `thread_local` objects means that it has called `exit`.
void watchThreadForExit(bool watch) noexcept;

}  // namespace weft::detail
