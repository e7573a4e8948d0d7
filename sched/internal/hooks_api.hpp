#pragma once

// All of `sched` that the hooks library may use; scripts/check-layers keeps it so. A hook knows the
// calling fiber only as a `Parker`, so libweft depends on the layout of no fiber, core or
// scheduler.

// Raw system calls, a lock, errno, the sanitizers, and messages on stderr.
#include "sched/src/base/adaptive_lock.hpp"
#include "sched/src/base/errno_guard.hpp"
#include "sched/src/base/fatal.hpp"
// Waiting, yielding, and when a lock's waiter has waited too long.
#include "sched/src/base/clock_source.hpp"
#include "sched/src/fiber/parker.hpp"
#include "sched/src/sync/starvation.hpp"
// Calls that only an OS thread can make.
#include "sched/src/blocking/long_wait.hpp"
// Signal masks, exit and fork.
#include "sched/src/process/lifecycle.hpp"
#include "sched/src/process/os_thread.hpp"
#include "sched/src/process/runtime_hooks.hpp"

namespace weft::detail {

/// False before the first use of Weft, and in the child of a fork.
[[nodiscard]] WEFT_FOR_HOOKS bool runtimeStarted() noexcept;

/// A word that the calling fiber keeps for the hooks. It is null when the fiber starts and ends.
[[nodiscard]] WEFT_FOR_HOOKS void*& keyValuesOfFiber() noexcept;

}  // namespace weft::detail
