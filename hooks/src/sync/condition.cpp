// Fibers wait in a parking lot and other threads in libc, and a signal goes to both.
//
// libc's wait unlocks its mutex by an internal call, which would wake no fiber that is parked on
// that mutex. So libc is given a stand-in, and the real mutex goes through the hooks:
//
//   waiter:     lock the stand-in; unlock the mutex; wait in libc, which unlocks the stand-in
//   signaller:  if the stand-in is locked, pass through it; signal
//
// A signaller that has had the mutex since the waiter therefore finds the waiter known to libc.

#include "hooks/src/base/clock_limit.hpp"
#include "hooks/src/base/hook.hpp"
#include "mutex.hpp"
#include "parking_lot.hpp"

namespace weft::hooks {
namespace {

constinit Buckets<16384> conditionBuckets{};
constinit ParkingLot conditionWaiters(conditionBuckets, WaitReason::condition);

struct alignas(cacheLine) StandIn {
  pthread_mutex_t mutex;
};

constinit std::array<StandIn, 127> standIns{};

pthread_mutex_t* standInFor(const pthread_cond_t* condition) noexcept {
  return &standIns[reinterpret_cast<std::uintptr_t>(condition) / 8 % standIns.size()].mutex;
}

// Their holders stay in the parent.
[[gnu::constructor(101)]] void freeStandInsAfterFork() noexcept {
  pthread_atfork(nullptr, nullptr, [] { standIns = {}; });
}

// The low bits of `__wrefs` are what pthread_cond_init made of its attributes.
unsigned attributesOf(pthread_cond_t* condition) noexcept {
  return std::atomic_ref(condition->__data.__wrefs).load();
}

bool isProcessShared(pthread_cond_t* condition) noexcept { return attributesOf(condition) & 1; }

clockid_t clockOf(pthread_cond_t* condition) noexcept {
  return attributesOf(condition) & 2 ? CLOCK_MONOTONIC : CLOCK_REALTIME;
}

int waitInLibc(pthread_cond_t* condition, pthread_mutex_t* mutex, const ClockLimit& limit) {
  return limit.never() ? libc().pthread_cond_wait(condition, mutex)
                       : libc().pthread_cond_clockwait(condition, mutex, limit.clock(), limit.at());
}

// The mutex is locked again also when pthread_cancel unwinds the wait.
class StandingIn {
 public:
  StandingIn(pthread_mutex_t* standIn, pthread_mutex_t* mutex, int& result,
             const void* caller) noexcept
      : standIn_(standIn), mutex_(mutex), result_(result), caller_(caller) {
    libc().pthread_mutex_lock(standIn_);
    result_ = unlockMutex(mutex_);
    if (result_ != 0) mutex_ = nullptr;
  }

  ~StandingIn() {
    libc().pthread_mutex_unlock(standIn_);
    if (const int relocked = mutex_ ? lockMutex(mutex_, caller_) : 0) result_ = relocked;
  }

  StandingIn(const StandingIn&) = delete;
  StandingIn& operator=(const StandingIn&) = delete;

 private:
  pthread_mutex_t* standIn_;
  pthread_mutex_t* mutex_;
  int& result_;
  const void* caller_;
};

int waitOnFiber(pthread_cond_t* condition, pthread_mutex_t* mutex, const ClockLimit& limit,
                const void* caller) noexcept {
  Sleeper sleeper(condition);
  if (!conditionWaiters.join(sleeper, [] { return true; })) return 0;
  if (const int refused = unlockMutex(mutex)) {
    // It may have been given a signal that another waiter needs.
    if (conditionWaiters.park(sleeper, Clock::time_point())) conditionWaiters.wake(condition, 1);
    return refused;
  }
  const bool expired = !conditionWaiters.park(sleeper, limit.deadline()) && limit.confirmExpiry();
  if (const int relocked = lockMutex(mutex, caller)) return relocked;
  return expired ? ETIMEDOUT : 0;
}

int waitUntil(pthread_cond_t* condition, pthread_mutex_t* mutex, const ClockLimit& limit,
              const void* caller) {
  if (activation.load() == Activation::off || isKernelOwned(mutex) || !limit.valid()) {
    return waitInLibc(condition, mutex, limit);
  }
  if (mayPark(caller) && !isProcessShared(condition)) {
    return waitOnFiber(condition, mutex, limit, caller);
  }
  int result = 0;
  {
    const StandingIn swapped(standInFor(condition), mutex, result, caller);
    if (result == 0) result = waitInLibc(condition, standInFor(condition), limit);
  }
  return result;
}

void awaitWaitersOnTheirWay(const pthread_cond_t* condition) noexcept {
  pthread_mutex_t* standIn = standInFor(condition);
  if (std::atomic_ref(standIn->__data.__lock).load() == 0) return;
  libc().pthread_mutex_lock(standIn);
  libc().pthread_mutex_unlock(standIn);
}

}  // namespace

WEFT_HOOK int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex) {
  return waitUntil(condition, mutex, {}, WEFT_CALLER);
}

WEFT_HOOK int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                                     const timespec* at) {
  return waitUntil(condition, mutex, {clockOf(condition), *at}, WEFT_CALLER);
}

WEFT_HOOK int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                                     clockid_t clock, const timespec* at) {
  return waitUntil(condition, mutex, {clock, *at}, WEFT_CALLER);
}

// A waiter counts itself before it unlocks the mutex, so these need no fence of their own. libc
// goes first: a fiber that has been woken may destroy the object.

WEFT_HOOK int pthread_cond_signal(pthread_cond_t* condition) noexcept {
  awaitWaitersOnTheirWay(condition);
  const int result = libc().pthread_cond_signal(condition);
  conditionWaiters.wake(condition, 1);
  return result;
}

WEFT_HOOK int pthread_cond_broadcast(pthread_cond_t* condition) noexcept {
  awaitWaitersOnTheirWay(condition);
  const int result = libc().pthread_cond_broadcast(condition);
  conditionWaiters.wakeAll(condition);
  return result;
}

}  // namespace weft::hooks
