// As in mutex.cpp, the lock stays libc's, and a fiber tries it and waits in a parking lot.

#include "contention.hpp"

namespace weft::hooks {
namespace {

enum class Access : bool { read, write };

constinit Buckets<1024> readerBuckets{};
constinit Buckets<1024> writerBuckets{};
constinit ParkingLot waitingReaders(readerBuckets, WaitReason::standardSharedMutex);
constinit ParkingLot waitingWriters(writerBuckets, WaitReason::standardSharedMutex);

// Counted only for a lock that prefers writers, since libc does not know of them.
std::atomic_ref<unsigned> parkedWritersOf(pthread_rwlock_t* lock) noexcept {
  return glibc::spareWordOf(*lock);
}

void wakeWaiters(const pthread_rwlock_t* lock) noexcept {
  fenceAfterAtomic();
  waitingWriters.wake(lock, 1);
  waitingReaders.wakeAll(lock);
}

int tryInLibc(pthread_rwlock_t* lock, Access access) noexcept {
  return access == Access::read ? libc().pthread_rwlock_tryrdlock(lock)
                                : libc().pthread_rwlock_trywrlock(lock);
}

int lockInLibc(pthread_rwlock_t* lock, Access access, const ClockLimit& limit) noexcept {
  const bool reads = access == Access::read;
  if (const int tried = limit.valid() ? tryInLibc(lock, access) : EBUSY; tried != EBUSY)
    return tried;
  const WaitNote note(WaitReason::standardSharedMutex, lock, Endless{limit.never()});
  if (limit.never()) {
    return lockOnOsThread(glibc::writerOf(*lock), [=] {
      return reads ? libc().pthread_rwlock_rdlock(lock) : libc().pthread_rwlock_wrlock(lock);
    });
  }
  const int result = reads ? libc().pthread_rwlock_clockrdlock(lock, limit.clock(), limit.at())
                           : libc().pthread_rwlock_clockwrlock(lock, limit.clock(), limit.at());
  // While it waited it had a claim on the lock, which may have made a fiber's try fail.
  if (result == ETIMEDOUT) wakeWaiters(lock);
  return result;
}

// Another process's unlock passes no hook. So a pool thread waits until it could have the lock.
int awaitProcessShared(pthread_rwlock_t* lock, Access access, const ClockLimit& limit) noexcept {
  const auto passThrough = [&] {
    const int result = lockInLibc(lock, access, limit);
    return result == 0 ? libc().pthread_rwlock_unlock(lock) : result;
  };
  for (;;) {
    if (const auto failed = static_cast<int>(callThatMayWaitLong(passThrough))) return failed;
    if (const int tried = tryInLibc(lock, access); tried != EBUSY) return tried;
  }
}

int lockUntil(pthread_rwlock_t* lock, Access access, const ClockLimit& limit,
              const void* caller) noexcept {
  Parker* fiber = callingFiber();
  if (!fiber || !limit.valid()) return lockInLibc(lock, access, limit);

  for (const ParkingLot* lot : {&waitingWriters, &waitingReaders}) {
    if (lot->overdue(lock)) letOverdueWaiterRun(*lot, lock, caller);
  }
  auto take = [=] {
    if (access == Access::read && parkedWritersOf(lock).load() != 0) return false;
    return tryInLibc(lock, access) == 0;
  };
  if (take()) return 0;
  if (glibc::writerOf(*lock) == glibc::virtualThreadId()) return EDEADLK;
  if (!mayPark(*fiber, caller)) return lockInLibc(lock, access, limit);
  if (glibc::isProcessShared(*lock)) return awaitProcessShared(lock, access, limit);
  if (spinToTake(take)) return 0;
  if (access == Access::read) return contend(waitingReaders, lock, limit, take);

  const unsigned holdsReadersBack = glibc::prefersWriters(*lock);
  parkedWritersOf(lock).fetch_add(holdsReadersBack);
  const int result = contend(waitingWriters, lock, limit, take);
  parkedWritersOf(lock).fetch_sub(holdsReadersBack);
  if (result != 0) wakeWaiters(lock);
  return result;
}

}  // namespace

WEFT_HOOK int pthread_rwlock_rdlock(pthread_rwlock_t* lock) noexcept {
  return lockUntil(lock, Access::read, {}, WEFT_CALLER);
}

WEFT_HOOK int pthread_rwlock_wrlock(pthread_rwlock_t* lock) noexcept {
  return lockUntil(lock, Access::write, {}, WEFT_CALLER);
}

WEFT_HOOK int pthread_rwlock_timedrdlock(pthread_rwlock_t* lock, const timespec* at) noexcept {
  return lockUntil(lock, Access::read, {CLOCK_REALTIME, *at}, WEFT_CALLER);
}

WEFT_HOOK int pthread_rwlock_timedwrlock(pthread_rwlock_t* lock, const timespec* at) noexcept {
  return lockUntil(lock, Access::write, {CLOCK_REALTIME, *at}, WEFT_CALLER);
}

WEFT_HOOK int pthread_rwlock_clockrdlock(pthread_rwlock_t* lock, clockid_t clock,
                                         const timespec* at) noexcept {
  return lockUntil(lock, Access::read, {clock, *at}, WEFT_CALLER);
}

WEFT_HOOK int pthread_rwlock_clockwrlock(pthread_rwlock_t* lock, clockid_t clock,
                                         const timespec* at) noexcept {
  return lockUntil(lock, Access::write, {clock, *at}, WEFT_CALLER);
}

WEFT_HOOK int pthread_rwlock_unlock(pthread_rwlock_t* lock) noexcept {
  const int result = libc().pthread_rwlock_unlock(lock);
  wakeWaiters(lock);
  return result;
}

}  // namespace weft::hooks
