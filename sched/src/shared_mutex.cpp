#include <weft/shared_mutex.hpp>

#include "carrier.hpp"
#include "waiter.hpp"

namespace weft {

using namespace detail;

bool SharedMutex::grant(Access access, const void* asker) noexcept {
  if (holders_ != 0 && (access == Access::write || heldFor_ == Access::write)) return false;
  heldFor_ = access;
  ++holders_;
  writer_ = access == Access::write ? asker : nullptr;
  return true;
}

bool SharedMutex::tryAcquire(Access access) noexcept {
  const std::lock_guard held(lock_);
  return waiters_.empty() && grant(access, Fiber::current());
}

void SharedMutex::acquire(Access access) noexcept {
  Carrier::giveWayIfOnFiber();
  std::unique_lock held(lock_);
  if (waiters_.empty() && grant(access, Fiber::current())) return;
  Waiter waiter(Parker::current(), &access);
  waiter.ticket = waiter.parker.arm(WaitReason::mutex, Cancellable::no, &writer_);
  waiters_.pushBack(waiter);
  held.unlock();
  waiter.parker.park({});
}

// The lock goes straight to the next writer, or to all the readers ahead of that one.
void SharedMutex::release() noexcept {
  Wakeups wakeups;
  const std::lock_guard held(lock_);
  --holders_;
  while (!waiters_.empty() && grant(*static_cast<Access*>(waiters_.front()->payload),
                                    waiters_.front()->parker.fiber())) {
    wakeups.claimOne(waiters_);
  }
}

}  // namespace weft
