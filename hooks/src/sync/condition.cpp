// Fibers wait in a parking lot and other threads in libc, and a signal goes to both.
//
// libc's wait unlocks its mutex by an internal call, which would wake no fiber that is parked on
// that mutex. So libc is given a proxy, and the real mutex goes through the hooks:
//
//   waiter:     lock the proxy; unlock the mutex; wait in libc, which unlocks the proxy
//   signaller:  if the proxy is locked, pass through it; signal
//
// A signaller that has had the mutex since the waiter therefore finds the waiter known to libc.

#include "contention.hpp"
#include "hooks/src/base/clock_limit.hpp"
#include "hooks/src/base/hook.hpp"
#include "kernel_mutex.hpp"
#include "mutex.hpp"
#include "parking_lot.hpp"

namespace weft::hooks {
namespace {

constinit Buckets<16384> conditionBuckets{};
constinit ParkingLot conditionWaiters(conditionBuckets, WaitReason::condition);

struct alignas(cacheLine) Proxy {
  pthread_mutex_t mutex;
};

constinit std::array<Proxy, 127> proxies{};

pthread_mutex_t* proxyFor(const pthread_cond_t* condition) noexcept {
  return &proxies[reinterpret_cast<std::uintptr_t>(condition) / 8 % proxies.size()].mutex;
}

// Their holders stay in the parent.
[[gnu::constructor(101)]] void freeProxiesAfterFork() noexcept {
  pthread_atfork(nullptr, nullptr, [] { proxies = {}; });
}

// The mutex is locked again also when pthread_cancel unwinds the wait.
class ProxySwap {
 public:
  ProxySwap(pthread_mutex_t* proxy, pthread_mutex_t* mutex, int& result,
            const void* caller) noexcept
      : proxy_(proxy), mutex_(mutex), result_(result), caller_(caller) {
    CriticalSection::enter();  // Waiters for the proxy block their carriers.
    libc().pthread_mutex_lock(proxy_);
    result_ = unlockMutex(mutex_);
    if (result_ != 0) mutex_ = nullptr;
  }

  ~ProxySwap() {
    libc().pthread_mutex_unlock(proxy_);
    CriticalSection::leave();
    if (const int relocked = mutex_ ? lockMutex(mutex_, caller_) : 0) result_ = relocked;
  }

  ProxySwap(const ProxySwap&) = delete;
  ProxySwap& operator=(const ProxySwap&) = delete;

 private:
  pthread_mutex_t* proxy_;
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
  const bool shared = glibc::isProcessShared(*condition);
  const bool kernelOwned = glibc::isKernelOwned(*mutex);
  if (activation.load() == Activation::off || (kernelOwned && !callingFiber()) || !limit.valid()) {
    return waitInLibc(condition, mutex, limit);
  }
  if (shared && kernelOwned) return kernel_mutex::wait(condition, mutex, limit, caller);
  if (!shared && mayPark(caller)) return waitOnFiber(condition, mutex, limit, caller);
  const lifecycle::ExitWait wait(lifecycle::NeedsFibers::perhaps);
  int result = 0;
  {
    const ProxySwap swapped(proxyFor(condition), mutex, result, caller);
    if (result == 0) result = waitInLibc(condition, proxyFor(condition), limit);
  }
  return result;
}

void awaitWaitersOnTheirWay(const pthread_cond_t* condition) noexcept {
  pthread_mutex_t* proxy = proxyFor(condition);
  if (!glibc::looksLocked(*proxy)) return;
  const CriticalSection othersWouldBlock;
  libc().pthread_mutex_lock(proxy);
  libc().pthread_mutex_unlock(proxy);
}

}  // namespace

WEFT_HOOK int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex) {
  return waitUntil(condition, mutex, {}, WEFT_CALLER);
}

WEFT_HOOK int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                                     const timespec* at) {
  return waitUntil(condition, mutex, {glibc::clockOf(*condition), *at}, WEFT_CALLER);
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
