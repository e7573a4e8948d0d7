#include <cstring>

#include "contention.hpp"
#include "sched/internal/hooks_api.hpp"

namespace weft::hooks {
namespace {

constinit Buckets<4096> semaphoreBuckets{};
constinit ParkingLot semaphoreWaiters(semaphoreBuckets, WaitReason::semaphore,
                                      ParkingLot::SignalSafe::yes);

// After its 64-bit count, glibc keeps the flag that it gives the futex calls.
bool isProcessShared(const sem_t* semaphore) noexcept {
  int flag = 0;
  std::memcpy(&flag, semaphore->__size + sizeof(std::uint64_t), sizeof flag);
  return flag != 0;
}

int waitInLibc(sem_t* semaphore, const ClockLimit& limit) {
  return limit.never() ? libc().sem_wait(semaphore)
                       : libc().sem_clockwait(semaphore, limit.clock(), limit.at());
}

int waitUntil(sem_t* semaphore, const ClockLimit& limit, const void* caller) {
  if (!mayPark(caller) || !limit.valid()) return waitInLibc(semaphore, limit);
  auto take = [semaphore] {
    const ErrnoGuard keepErrno;
    return libc().sem_trywait(semaphore) == 0;
  };
  if (semaphoreWaiters.overdue(semaphore)) letOverdueWaiterRun(semaphoreWaiters, semaphore, caller);
  if (take()) return 0;
  if (isProcessShared(semaphore)) {
    return toLibc<int>(callThatMayWaitLong([&] { return fromLibc(waitInLibc(semaphore, limit)); }));
  }
  return toLibc<int>(-contend(semaphoreWaiters, semaphore, limit, take));
}

}  // namespace

WEFT_HOOK int sem_wait(sem_t* semaphore) { return waitUntil(semaphore, {}, WEFT_CALLER); }

WEFT_HOOK int sem_timedwait(sem_t* semaphore, const timespec* at) {
  return waitUntil(semaphore, {CLOCK_REALTIME, *at}, WEFT_CALLER);
}

WEFT_HOOK int sem_clockwait(sem_t* semaphore, clockid_t clock, const timespec* at) {
  return waitUntil(semaphore, {clock, *at}, WEFT_CALLER);
}

WEFT_HOOK int sem_post(sem_t* semaphore) noexcept {
  const int result = libc().sem_post(semaphore);
  fenceAfterAtomic();
  semaphoreWaiters.wake(semaphore, 1);
  return result;
}

}  // namespace weft::hooks
