#include <weft/condition_variable.hpp>

#include "lifecycle.hpp"
#include "waiter.hpp"

namespace weft {

using namespace detail;

// It does not give way, as the caller holds its lock.
void ConditionVariable::throwIfCancelled() {
  const Parker& self = Parker::current();
  if (self.mustStop()) self.throwCancelled();
}

bool ConditionVariable::waitOnce(const AnyLock& held, Deadline deadline) {
  lifecycle::refuseInForkedChild();
  Waiter own(Parker::current());
  own.ticket = own.parker.arm(WaitReason::condition, Cancellable::yes, &waiters_);
  const RestingWaiter resting(own, this);
  Waiter& waiter = resting.get();
  {
    const std::lock_guard queueing(lock_);
    waiters_.pushBack(waiter);
  }
  held.unlock(held.object);
  const WaitOutcome outcome = waiter.parker.park(deadline);
  if (outcome != WaitOutcome::notified) leaveQueue(waiters_, waiter, lock_);
  held.lock(held.object);
  if (outcome == WaitOutcome::cancelled) waiter.parker.throwCancelled();
  return outcome == WaitOutcome::notified;
}

void ConditionVariable::notifyOne() noexcept {
  Wakeups wakeups;
  const std::lock_guard held(lock_);
  wakeups.claimOne(waiters_);
}

void ConditionVariable::notifyAll() noexcept {
  Wakeups wakeups;
  const std::lock_guard held(lock_);
  wakeups.claimAll(waiters_);
}

}  // namespace weft
