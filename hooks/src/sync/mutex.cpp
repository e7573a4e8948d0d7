// The lock itself stays libc's, so ordinary threads wait in the kernel as ever. A fiber only ever
// tries it, and waits in a parking lot that each unlock looks into.
//
// libc knows the owner of a recursive or error-checking mutex by its OS thread. A fiber that has
// taken one replaces that with a mark, and puts its own id where only a robust mutex keeps a link.
// No other fiber of its carrier then passes for the owner, and it is free to move.

#include "mutex.hpp"

#include "contention.hpp"

namespace weft::hooks {
namespace {

constinit Buckets<1024> mutexBuckets{};
constinit ParkingLot mutexWaiters(mutexBuckets, WaitReason::standardMutex);

// The bits of `__kind`, which the static initialisers have fixed for good.
constexpr int typeBits = 3;
constexpr int kernelOwnedBits = 16 | 32 | 64 | 128;

std::atomic_ref<int> ownerOf(pthread_mutex_t* mutex) noexcept {
  return std::atomic_ref(mutex->__data.__owner);
}

std::atomic_ref<std::uint64_t> fiberOf(pthread_mutex_t* mutex) noexcept {
  return std::atomic_ref(
      reinterpret_cast<std::uint64_t&>(mutex->__size[offsetof(__pthread_mutex_s, __list)]));
}

bool isRecursive(const pthread_mutex_t* mutex) noexcept {
  return (mutex->__data.__kind & typeBits) == PTHREAD_MUTEX_RECURSIVE;
}

bool knowsOwner(const pthread_mutex_t* mutex) noexcept {
  return isRecursive(mutex) || (mutex->__data.__kind & typeBits) == PTHREAD_MUTEX_ERRORCHECK;
}

bool owns(const Parker& fiber, pthread_mutex_t* mutex) noexcept {
  return knowsOwner(mutex) && fiberOf(mutex).load(relaxed) == fiber.id();
}

int markIfLocked(const Parker& fiber, pthread_mutex_t* mutex, int result) noexcept {
  if (result != 0) return result;
  ownerOf(mutex).store(ownedByFiber, relaxed);
  if (knowsOwner(mutex)) fiberOf(mutex).store(fiber.id(), relaxed);
  return 0;
}

bool take(const Parker& fiber, pthread_mutex_t* mutex) noexcept {
  return markIfLocked(fiber, mutex, libc().pthread_mutex_trylock(mutex)) == 0;
}

int lockAgain(pthread_mutex_t* mutex, int unlessRecursive) noexcept {
  if (!isRecursive(mutex)) return unlessRecursive;
  if (mutex->__data.__count == UINT32_MAX) return EAGAIN;
  ++mutex->__data.__count;
  return 0;
}

int lockInLibc(pthread_mutex_t* mutex, const ClockLimit& limit) noexcept {
  return limit.never() ? libc().pthread_mutex_lock(mutex)
                       : libc().pthread_mutex_clocklock(mutex, limit.clock(), limit.at());
}

[[gnu::noinline]] int lockSlow(Parker& fiber, pthread_mutex_t* mutex, const ClockLimit& limit,
                               const void* caller) noexcept {
  if (isKernelOwned(mutex)) return holdCarrierIfLocked(fiber, lockInLibc(mutex, limit));
  if (owns(fiber, mutex)) return lockAgain(mutex, EDEADLK);
  if (!mayPark(fiber, caller)) return markIfLocked(fiber, mutex, lockInLibc(mutex, limit));

  // Most sections are shorter than a park. If the holder is parked this is wasted, so it is short.
  for (int spins = 0; spins < 16; ++spins) {
    relaxCpu();
    if (std::atomic_ref(mutex->__data.__lock).load() == 0 && take(fiber, mutex)) return 0;
  }
  return contend(mutexWaiters, mutex, limit, [&fiber, mutex] { return take(fiber, mutex); });
}

int lockOnFiber(Parker& fiber, pthread_mutex_t* mutex, const ClockLimit& limit,
                const void* caller) noexcept {
  if (mutexWaiters.overdue(mutex)) [[unlikely]]
    letOverdueWaiterRun(mutexWaiters, mutex, caller);
  return !isKernelOwned(mutex) && take(fiber, mutex) ? 0 : lockSlow(fiber, mutex, limit, caller);
}

// Returns a result if that is all there is to do.
[[gnu::noinline]] std::optional<int> disown(Parker& fiber, pthread_mutex_t* mutex) noexcept {
  if (isKernelOwned(mutex)) {
    const int result = libc().pthread_mutex_unlock(mutex);
    if (result == 0) fiber.flags().liftParkingBan();
    return result;
  }
  if (!owns(fiber, mutex)) return EPERM;
  if (isRecursive(mutex) && mutex->__data.__count > 1) {
    --mutex->__data.__count;
    return 0;
  }
  fiberOf(mutex).store(0, relaxed);
  ownerOf(mutex).store(osThreadId(), relaxed);
  return std::nullopt;
}

}  // namespace

bool isKernelOwned(const pthread_mutex_t* mutex) noexcept {
  return (mutex->__data.__kind & kernelOwnedBits) != 0;
}

int lockMutex(pthread_mutex_t* mutex, const void* caller) noexcept {
  if (Parker* fiber = callingFiber()) return lockOnFiber(*fiber, mutex, {}, caller);
  if (ownerOf(mutex).load(relaxed) == ownedByFiber) [[unlikely]]
    leaveIfExiting();
  return libc().pthread_mutex_lock(mutex);
}

int unlockMutex(pthread_mutex_t* mutex) noexcept {
  if (Parker* fiber = knowsOwner(mutex) || isKernelOwned(mutex) ? callingFiber() : nullptr) {
    if (const std::optional<int> result = disown(*fiber, mutex)) return *result;
  }
  const int result = libc().pthread_mutex_unlock(mutex);
  fenceAfterAtomic();
  mutexWaiters.wake(mutex, 1);
  return result;
}

WEFT_HOOK int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  return lockMutex(mutex, WEFT_CALLER);
}

WEFT_HOOK int pthread_mutex_unlock(pthread_mutex_t* mutex) noexcept { return unlockMutex(mutex); }

WEFT_HOOK int pthread_mutex_trylock(pthread_mutex_t* mutex) noexcept {
  Parker* fiber = callingFiber();
  if (!fiber) return libc().pthread_mutex_trylock(mutex);
  if (isKernelOwned(mutex)) return holdCarrierIfLocked(*fiber, libc().pthread_mutex_trylock(mutex));
  if (owns(*fiber, mutex)) return lockAgain(mutex, EBUSY);
  return take(*fiber, mutex) ? 0 : EBUSY;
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
