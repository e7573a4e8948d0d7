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

inline int lockMutexInLibc(pthread_mutex_t* mutex, const ClockLimit& limit) noexcept {
  return limit.never() ? libc().pthread_mutex_lock(mutex)
                       : libc().pthread_mutex_clocklock(mutex, limit.clock(), limit.at());
}

inline int waitInLibc(pthread_cond_t* condition, pthread_mutex_t* mutex, const ClockLimit& limit) {
  return limit.never() ? libc().pthread_cond_wait(condition, mutex)
                       : libc().pthread_cond_clockwait(condition, mutex, limit.clock(), limit.at());
}

/// Before a first try. The wait is bounded, since that waiter may be pinned to a stuck carrier.
[[gnu::noinline]] inline void letOverdueWaiterRun(const ParkingLot& lot, const void* address,
                                                  const void* caller) noexcept {
  if (!mayPark(caller)) return;
  const RealTime end = RealClock::now() + std::chrono::microseconds(200);
  do {
    yieldFiber();
  } while (lot.overdue(address) && RealClock::now() < end);
}

/// Returns 0 once `take()` has been true, or ETIMEDOUT or EINVAL. `take` must not wait.
template <class Take>
int contend(ParkingLot& lot, const void* address, const ClockLimit& limit, Take take) noexcept {
  if (!limit.valid()) return EINVAL;
  Starvation starvation;
  Sleeper sleeper(address);
  while (lot.join(sleeper, [&] { return !take(); })) {
    if (!lot.park(sleeper, limit.deadline()) && limit.confirmExpiry()) return ETIMEDOUT;
    // If it parked again at once, a holder that keeps locking would pay for a wake at every unlock.
    if (take() || spinToTake(take)) break;
    sleeper.first = true;
    starvation.noteLoss();
    sleeper.starving = starvation.starving();
  }
  return 0;
}

/// Returns `lock()`, in which an ordinary thread waits for a lock that `owner` has. If this is a
/// static destructor and the owner is a fiber, that fiber has to run again.
template <class Lock>
int lockOnOsThread(pid_t owner, Lock lock) noexcept {
  if (!isVirtualThreadId(owner) || !lifecycle::onExitingThread() ||
      owner == glibc::virtualThreadId()) [[likely]]
    return lock();
  const lifecycle::ExitWait wait(lifecycle::NeedsFibers::yes);
  return lock();
}

}  // namespace weft::hooks
