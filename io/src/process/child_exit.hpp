#pragma once

#include <sys/types.h>

#include <weft/deadline.hpp>

#include "io/src/base/descriptor.hpp"
#include "sched/src/base/for_hooks.hpp"

namespace weft::detail {

/// `pidfd_open`. It fails with ENOSYS under Valgrind, which may warn that it does not know the
/// call.
WEFT_FOR_HOOKS Descriptor openPidfd(pid_t id, unsigned flags = 0) noexcept;

/// Waits until a child of this process has ended or is gone, and does not reap it. Returns 0,
/// -ETIMEDOUT or -ECANCELED.
WEFT_FOR_HOOKS long awaitChildExit(pid_t child, Deadline deadline) noexcept;

}  // namespace weft::detail
