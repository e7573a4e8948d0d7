#include <weft/shared_mutex.hpp>

#include "sched/src/fiber/fiber.hpp"
#include "spin.hpp"
#include "waiter.hpp"

namespace weft {

using namespace detail;

bool SharedMutex::grant(Access access) noexcept {
  if (holders_ != 0 && (access == Access::write || heldFor_ == Access::write)) return false;
  heldFor_ = access;
  ++holders_;
  return true;
}

bool SharedMutex::grantToCaller(Access access) noexcept {
  if (!waiters_.empty() || !grant(access)) return false;
  if (access == Access::write) writer_ = Fiber::idOf(Fiber::current());
  return true;
}

bool SharedMutex::tryAcquire(Access access) noexcept {
  const LockGuard held(lock_);
  return grantToCaller(access);
}

void SharedMutex::acquire(Access access) noexcept {
  yieldIfSliceExpired();
  bool othersWait = false;
  const auto takeOrGiveUp = [&]() WEFT_NO_THREAD_SAFETY_ANALYSIS {
    if (!lock_.try_lock()) return false;
    othersWait = !waiters_.empty();
    const bool taken = grantToCaller(access);
    lock_.unlock();
    return taken || othersWait;
  };
  if ((takeOrGiveUp() || spinToTake(takeOrGiveUp)) && !othersWait) return;

  UniqueLock held(lock_);
  if (grantToCaller(access)) return;
  Waiter waiter(Parker::current(), &access);
  parkIn(waiters_, waiter, held,
         {.reason = WaitReason::mutex, .cancellable = Cancellable::no, .awaited = &writer_});
}

// The lock goes straight to the next writer, or to all the readers ahead of that one.
void SharedMutex::release() noexcept {
  Wakeups wakeups;
  const LockGuard held(lock_);
  --holders_;
  writer_ = 0;
  while (!waiters_.empty() && grant(*static_cast<Access*>(waiters_.front()->payload))) {
    // Named only once it no longer waits, or a dump could find it waiting for itself.
    Waiter* next = wakeups.claimOne(waiters_);
    if (heldFor_ == Access::write) writer_ = Fiber::idOf(next->parker.fiber());
  }
}

}  // namespace weft
