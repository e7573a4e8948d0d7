// The lock itself stays libc's, so ordinary threads wait in the kernel as ever. A fiber only ever
// tries it, and waits in a parking lot that each unlock looks into. libc knows a fiber that owns it
// by the id in the fiber's own descriptor.

#include "mutex.hpp"

#include "contention.hpp"
#include "hooks/src/base/modules.hpp"
#include "kernel_mutex.hpp"

namespace weft::hooks {
namespace {

constinit Buckets<4096> mutexBuckets{};
constinit ParkingLot mutexWaiters(mutexBuckets, WaitReason::standardMutex);

// For a thread that blocks its OS thread, and has just failed to get the mutex.
[[gnu::noinline]] int awaitInLibc(pthread_mutex_t* mutex, const ClockLimit& limit) noexcept {
  const pid_t owner = glibc::ownerOf(*mutex);
  const WaitNote note(WaitReason::standardMutex, mutex, Endless{limit.never()}, owner);
  return lockOnOsThread(owner, [&] { return lockMutexInLibc(mutex, limit); });
}

[[gnu::noinline]] int lockSlow(Parker& fiber, pthread_mutex_t* mutex, const ClockLimit& limit,
                               const void* caller) noexcept {
  const bool relocks = glibc::typeOf(*mutex) == PTHREAD_MUTEX_ERRORCHECK &&
                       glibc::ownerOf(*mutex) == glibc::virtualThreadId();
  if (relocks) return lockMutexInLibc(mutex, limit);
  if (!mayPark(fiber, caller)) return awaitInLibc(mutex, limit);

  const auto take = [mutex] {
    return !glibc::looksLocked(*mutex) && libc().pthread_mutex_trylock(mutex) == 0;
  };
  return spinToTake(take) ? 0 : contend(mutexWaiters, mutex, limit, take);
}

int lockOnFiber(Parker& fiber, pthread_mutex_t* mutex, const ClockLimit& limit,
                const void* caller) noexcept {
  if (glibc::isKernelOwned(*mutex)) [[unlikely]]
    return kernel_mutex::lock(mutex, limit, caller);
  if (mutexWaiters.overdue(mutex)) [[unlikely]]
    letOverdueWaiterRun(mutexWaiters, mutex, caller);
  const int tried = libc().pthread_mutex_trylock(mutex);
  return tried == EBUSY ? lockSlow(fiber, mutex, limit, caller) : tried;
}

// Waiters for the allocator's and the unwinder's mutexes cannot park, so a holder must not be
// preempted in the code that those two call, such as this file.
WEFT_THREAD_LOCAL unsigned systemMutexesHeld = 0;

template <class Lock>
int lockFor(const void* caller, Lock lock) noexcept {
  if (!systemModules.allocator.contains(caller) && !systemModules.unwinder.contains(caller))
      [[likely]]
    return lock();
  CriticalSection::enter();
  const int result = lock();
  if (result == 0) {
    ++systemMutexesHeld;
  } else {
    CriticalSection::leave();
  }
  return result;
}

}  // namespace

int lockMutex(pthread_mutex_t* mutex, const void* caller) noexcept {
  if (Parker* fiber = callingFiber()) return lockOnFiber(*fiber, mutex, {}, caller);
  const int tried = libc().pthread_mutex_trylock(mutex);
  return tried == EBUSY ? awaitInLibc(mutex, {}) : tried;
}

int unlockMutex(pthread_mutex_t* mutex) noexcept {
  if (glibc::isKernelOwned(*mutex) && callingFiber()) [[unlikely]]
    return kernel_mutex::unlock(mutex);
  const int result = libc().pthread_mutex_unlock(mutex);
  fenceAfterAtomic();
  mutexWaiters.wake(mutex, 1);
  return result;
}

WEFT_HOOK int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  const void* caller = WEFT_CALLER;
  return lockFor(caller, [=] { return lockMutex(mutex, caller); });
}

WEFT_HOOK int pthread_mutex_unlock(pthread_mutex_t* mutex) noexcept {
  const int result = unlockMutex(mutex);
  if (systemMutexesHeld != 0) [[unlikely]] {
    --systemMutexesHeld;
    CriticalSection::leave();
  }
  return result;
}

WEFT_HOOK int pthread_mutex_trylock(pthread_mutex_t* mutex) noexcept {
  return lockFor(WEFT_CALLER, [mutex] {
    return glibc::isKernelOwned(*mutex) && callingFiber() ? kernel_mutex::tryLock(mutex)
                                                          : libc().pthread_mutex_trylock(mutex);
  });
}

WEFT_HOOK int pthread_mutex_timedlock(pthread_mutex_t* mutex, const timespec* at) noexcept {
  Parker* fiber = callingFiber();
  return fiber ? lockOnFiber(*fiber, mutex, {CLOCK_REALTIME, *at}, WEFT_CALLER)
               : libc().pthread_mutex_timedlock(mutex, at);
}

WEFT_HOOK int pthread_mutex_clocklock(pthread_mutex_t* mutex, clockid_t clock,
                                      const timespec* at) noexcept {
  Parker* fiber = callingFiber();
  const ClockLimit limit(clock, *at);
  return fiber && limit.hasValidClock() ? lockOnFiber(*fiber, mutex, limit, WEFT_CALLER)
                                        : libc().pthread_mutex_clocklock(mutex, clock, at);
}

}  // namespace weft::hooks
