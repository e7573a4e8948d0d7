#pragma once

// All that fibers and waits need of the scheduler, which defines these functions.

#include <csignal>
#include <weft/deadline.hpp>
#include <weft/detail/carrier_head.hpp>

#include "sched/src/base/for_hooks.hpp"

namespace weft::detail {

class Fiber;

/// Where a woken fiber goes in its waker's run queue: the LIFO slot, or the back.
enum class Placement : bool { next, last };

/// Queues a fiber whose wait is over. Any thread may call it.
void resumeFiber(Fiber& fiber, Placement placement) noexcept;

// These are for the running fiber. After one that switches, it may be on another carrier.

/// Suspends the fiber, which has armed a wait, until that is delivered or the deadline has come.
void parkFiber(Fiber& self, Deadline deadline) noexcept;
/// Lets the carrier's other runnable fibers go first, unless parking is banned.
WEFT_FOR_HOOKS void yieldFiber() noexcept;
/// `yieldFiber` for a fiber whose slice has expired. It also enforces CPU quotas.
WEFT_FOR_HOOKS void endSlice() noexcept;
/// Gives the fiber a signal mask that goes with it, and does not stay with the carrier.
WEFT_FOR_HOOKS void setOwnSignalMask(const sigset_t& mask) noexcept;

// These are for any thread.

/// Yields if the caller is a fiber whose time slice has expired.
inline void yieldIfSliceExpired() noexcept {
  const CarrierHead* here = CarrierHead::current();
  if (here && here->sliceExpired.load(std::memory_order_relaxed)) [[unlikely]] {
    if (FiberHead::current()) endSlice();
  }
}

/// Whether code that a signal has interrupted at this instruction may be switched out.
using SafePlaceTest = bool (*)(const void* instruction) noexcept;
/// Turns preemption on for carriers that start afterwards. It is for the hooks, without which a
/// thread that waits for a preempted one's lock would block its carrier.
WEFT_FOR_HOOKS void allowPreemption(SafePlaceTest test) noexcept;

void runOnSystemStack(void (*call)(void*) noexcept, void* data) noexcept;

/// Makes `call` on the carrier's own stack if the caller is a fiber, and directly otherwise.
template <class Call>
void runOnSystemStack(Call call) noexcept {
  runOnSystemStack([](void* data) noexcept { (*static_cast<Call*>(data))(); }, &call);
}

}  // namespace weft::detail
