// As mutex.cpp. libc tells a writer's unlock from a reader's by the writer's OS thread, so a fiber
// that writes replaces that with a mark, and keeps its own id in a spare field.

#include "contention.hpp"

namespace weft::hooks {
namespace {

enum class Access : bool { read, write };

constinit Buckets<1024> readerBuckets{};
constinit Buckets<1024> writerBuckets{};
constinit ParkingLot waitingReaders(readerBuckets, WaitReason::standardMutex);
constinit ParkingLot waitingWriters(writerBuckets, WaitReason::standardMutex);

std::atomic_ref<int> writerOf(pthread_rwlock_t* lock) noexcept {
  return std::atomic_ref(lock->__data.__cur_writer);
}

std::atomic_ref<unsigned long> writingFiberOf(pthread_rwlock_t* lock) noexcept {
  return std::atomic_ref(lock->__data.__pad2);
}

// Counted only for a lock that prefers writers, since libc does not know of them.
std::atomic_ref<unsigned> parkedWritersOf(pthread_rwlock_t* lock) noexcept {
  return std::atomic_ref(lock->__data.__pad3);
}

bool isProcessShared(const pthread_rwlock_t* lock) noexcept { return lock->__data.__shared != 0; }

void wakeWaiters(const pthread_rwlock_t* lock) noexcept {
  fenceAfterAtomic();
  waitingWriters.wake(lock, 1);
  waitingReaders.wakeAll(lock);
}

int markIfLocked(const Parker& fiber, pthread_rwlock_t* lock, Access access, int result) noexcept {
  if (result != 0 || access == Access::read) return result;
  writerOf(lock).store(ownedByFiber, relaxed);
  writingFiberOf(lock).store(fiber.id(), relaxed);
  return 0;
}

int tryInLibc(pthread_rwlock_t* lock, Access access) noexcept {
  return access == Access::read ? libc().pthread_rwlock_tryrdlock(lock)
                                : libc().pthread_rwlock_trywrlock(lock);
}

int lockInLibc(pthread_rwlock_t* lock, Access access, const ClockLimit& limit) noexcept {
  const bool reads = access == Access::read;
  if (limit.never()) {
    if (writerOf(lock).load(relaxed) == ownedByFiber) [[unlikely]]
      leaveIfExiting();
    return reads ? libc().pthread_rwlock_rdlock(lock) : libc().pthread_rwlock_wrlock(lock);
  }
  const int result = reads ? libc().pthread_rwlock_clockrdlock(lock, limit.clock(), limit.at())
                           : libc().pthread_rwlock_clockwrlock(lock, limit.clock(), limit.at());
  // While it waited it had a claim on the lock, which may have made a fiber's try fail.
  if (result == ETIMEDOUT) wakeWaiters(lock);
  return result;
}

int tryLock(pthread_rwlock_t* lock, Access access) noexcept {
  const int result = tryInLibc(lock, access);
  Parker* fiber = callingFiber();
  if (!fiber) return result;
  return isProcessShared(lock) ? holdCarrierIfLocked(*fiber, result)
                               : markIfLocked(*fiber, lock, access, result);
}

int lockUntil(pthread_rwlock_t* lock, Access access, const ClockLimit& limit,
              const void* caller) noexcept {
  Parker* fiber = callingFiber();
  if (!fiber || !limit.valid()) return lockInLibc(lock, access, limit);
  if (isProcessShared(lock)) return holdCarrierIfLocked(*fiber, lockInLibc(lock, access, limit));
  for (const ParkingLot* lot : {&waitingWriters, &waitingReaders}) {
    if (lot->overdue(lock)) letOverdueWaiterRun(*lot, lock, caller);
  }
  auto take = [=] {
    if (access == Access::read && parkedWritersOf(lock).load() != 0) return false;
    return markIfLocked(*fiber, lock, access, tryInLibc(lock, access)) == 0;
  };
  if (take()) return 0;
  if (writingFiberOf(lock).load(relaxed) == fiber->id()) return EDEADLK;
  if (!mayPark(*fiber, caller)) {
    return markIfLocked(*fiber, lock, access, lockInLibc(lock, access, limit));
  }
  if (access == Access::read) return contend(waitingReaders, lock, limit, take);

  const unsigned holdsReadersBack =
      lock->__data.__flags == PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP;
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

WEFT_HOOK int pthread_rwlock_tryrdlock(pthread_rwlock_t* lock) noexcept {
  return tryLock(lock, Access::read);
}

WEFT_HOOK int pthread_rwlock_trywrlock(pthread_rwlock_t* lock) noexcept {
  return tryLock(lock, Access::write);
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
  if (isProcessShared(lock)) {
    if (Parker* fiber = callingFiber()) fiber->flags().liftParkingBan();
  } else if (writerOf(lock).load(relaxed) == ownedByFiber) {
    writingFiberOf(lock).store(0, relaxed);
    writerOf(lock).store(callingFiber() ? osThreadId() : gettid(), relaxed);
  }
  const int result = libc().pthread_rwlock_unlock(lock);
  wakeWaiters(lock);
  return result;
}

}  // namespace weft::hooks
