#pragma once

// How a fiber gets a lock or a permit that libc's own try has just refused.
//
// A woken waiter tries again and may lose to a newcomer. On one carrier it would always lose to a
// holder that unlocks and locks again without parking. So once it starves, newcomers that can park
// let it run first. Handing it the lock would not do: until it ran, a thread that holds its carrier
// could wait for that lock for ever.

#include "hooks/src/base/clock_limit.hpp"
#include "hooks/src/base/hook.hpp"
#include "parking_lot.hpp"

namespace weft::hooks {

/// Stands in a lock for the id of the OS thread that owns it, and is no thread's.
inline constexpr int ownedByFiber = 1 << 30;

/// For a lock's owner. The lock orders all that matters, and a thread finds its own id there only
/// if it put it there.
inline constexpr auto relaxed = std::memory_order_relaxed;

/// For a fiber, which must give a lock back to its carrier before libc will unlock it.
WEFT_OPAQUE inline int osThreadId() noexcept {
  static WEFT_THREAD_LOCAL int id = 0;  // A carrier's never changes: in a forked child it is none.
  if (id == 0) id = static_cast<int>(systemCall(SYS_gettid));
  return id;
}

/// Before a first try. The wait is bounded, since that waiter may be tied to a stuck carrier.
[[gnu::noinline]] inline void letOverdueWaiterRun(const ParkingLot& lot, const void* address,
                                                  const void* caller) noexcept {
  if (!mayPark(caller)) return;
  const RealTime end = RealClock::now() + std::chrono::microseconds(200);
  do {
    yieldFiber();
  } while (lot.overdue(address) && RealClock::now() < end);
}

/// Returns 0 once `take()` has been true, or ETIMEDOUT or EINVAL.
template <class Take>
int contend(ParkingLot& lot, const void* address, const ClockLimit& limit, Take take) noexcept {
  if (!limit.valid()) return EINVAL;
  Starvation starvation;
  Sleeper sleeper(address);
  while (lot.join(sleeper, [&] { return !take(); })) {
    if (!lot.park(sleeper, limit.deadline()) && limit.confirmExpiry()) return ETIMEDOUT;
    sleeper.first = true;
    starvation.noteLoss();
    sleeper.starving = starvation.starving();
  }
  return 0;
}

/// For an ordinary thread that is about to wait without limit for a lock that a fiber holds. If
/// this is a static destructor, that fiber has been stopped.
inline void leaveIfExiting() noexcept {
  if (activation.load() == Activation::on && lifecycle::halted() &&
      lifecycle::exitingThread() == gettid()) {
    lifecycle::leaveNow();
  }
}

/// For a lock that the kernel or other processes know by its OS thread. Takes the result of locking
/// it. Its holder does not park, so it is never held across a switch.
inline int holdCarrierIfLocked(Parker& fiber, int result) noexcept {
  if (result == 0 || result == EOWNERDEAD) fiber.flags().banParking();
  return result;
}

}  // namespace weft::hooks
