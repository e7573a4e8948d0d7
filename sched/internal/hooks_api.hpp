#pragma once

// All of `sched` that the hooks library may use; scripts/check-layers keeps it so. A hook knows the
// calling fiber only as a `Parker`, so libweft depends on the layout of no fiber, core or
// scheduler.

// Raw system calls, a lock, errno, the sanitizers, and messages on stderr.
#include "sched/src/base/adaptive_lock.hpp"
#include "sched/src/base/errno_guard.hpp"
#include "sched/src/base/fatal.hpp"
#include "sched/src/base/thread_local.hpp"
#include "sched/src/base/valgrind.hpp"
// Waiting, yielding, and when a lock's waiter has waited too long.
#include "sched/src/base/clock_source.hpp"
#include "sched/src/fiber/parker.hpp"
#include "sched/src/fiber/wait_note.hpp"
#include "sched/src/fiber/wall_clock_wait.hpp"
#include "sched/src/sync/spin.hpp"
#include "sched/src/sync/starvation.hpp"
#include "sched/src/time/deferred_wake.hpp"
// glibc's locks, and its threads' handles and ids.
#include "sched/src/glibc/handles.hpp"
#include "sched/src/glibc/locks.hpp"
#include "sched/src/glibc/thread_end.hpp"
// Calls that only an OS thread can make.
#include "sched/src/blocking/long_wait.hpp"
// Signal masks, exit and fork.
#include "sched/src/process/lifecycle.hpp"
#include "sched/src/process/os_thread.hpp"
#include "sched/src/process/runtime_hooks.hpp"
#include "sched/src/sync/write_gate.hpp"

namespace weft::detail {

/// False before the first use of Weft, and in the child of a fork.
[[nodiscard]] WEFT_FOR_HOOKS bool runtimeStarted() noexcept;

/// Makes `call(data)` as the calling fiber's carrier, with its real id and robust list. The call
/// must not park.
WEFT_FOR_HOOKS int callAsCarrier(int (*call)(void*), void* data) noexcept;

/// Whether a thread id, as glibc's locks record it, is a virtual thread's.
constexpr bool isVirtualThreadId(pid_t id) noexcept { return id >= glibc::firstVirtualThreadId; }

}  // namespace weft::detail
