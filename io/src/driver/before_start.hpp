#pragma once

// A program may fork for as long as the runtime has not started. So what a daemon does before it
// forks, and what the parent of workers does between its forks, waits in the kernel until then.

#include <poll.h>

#include <span>
#include <weft/deadline.hpp>

namespace weft::detail {

/// Whether the runtime has yet to start, and only its own deadline can cut the caller's wait short.
[[nodiscard]] bool mayWaitWithoutRuntime() noexcept;

/// Blocks the OS thread until a descriptor is ready or a signal handler has run. Returns 0 or the
/// negated error number, which is `ETIMEDOUT` at the deadline.
long pollWithoutRuntime(std::span<pollfd> descriptors, Deadline deadline) noexcept;

}  // namespace weft::detail
