#pragma once

#include <sys/types.h>

#include <weft/deadline.hpp>

#include "sched/src/base/for_hooks.hpp"

namespace weft::detail {

/// Waits until a child of this process has ended or is gone, and does not reap it. Returns 0,
/// -ETIMEDOUT or -ECANCELED.
WEFT_FOR_HOOKS long awaitChildExit(pid_t child, Deadline deadline) noexcept;

}  // namespace weft::detail
