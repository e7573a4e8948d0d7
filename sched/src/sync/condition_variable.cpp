// The user's `unlock` may itself wait, so the wait here is armed and queued only after it. If a
// notification has come in between, the waiter looks at its predicate again instead.

#include <weft/condition_variable.hpp>

#include "sched/src/fiber/fiber.hpp"
#include "sched/src/process/lifecycle.hpp"
#include "waiter.hpp"

namespace weft {

using namespace detail;

// This does not yield, since the caller holds its lock.
void ConditionVariable::throwIfCancelled() {
  const Parker& self = Parker::current();
  if (self.mustStop()) self.throwCancelled();
}

bool ConditionVariable::waitOnce(const AnyLock& held, Deadline deadline) {
  lifecycle::refuseInForkedChild();
  Parker& self = Parker::current();
  const auto toItsEnd = [&](void (*step)(void*)) {
    const CancelState::Shield shield(self.cancelState());
    step(held.object);
  };
  const std::uint64_t before = notifications_.load();
  toItsEnd(held.unlock);
  raceWindow();
  UniqueLock queueing(lock_);
  if (notifications_.load() != before) {
    queueing.unlock();
    yieldIfSliceExpired();  // The notification may be the unlock's own, each time round.
    toItsEnd(held.lock);
    throwIfCancelled();
    return !deadline.passed();
  }

  Waiter own(self);
  const WaitOutcome outcome = parkIn(waiters_, own, queueing, WaitReason::condition, deadline);
  toItsEnd(held.lock);
  if (outcome == WaitOutcome::cancelled) self.throwCancelled();
  return outcome == WaitOutcome::notified;
}

void ConditionVariable::notifyOne() noexcept {
  Wakeups wakeups;
  const LockGuard held(lock_);
  countNotification();
  wakeups.claimOne(waiters_);
}

void ConditionVariable::notifyAll() noexcept {
  Wakeups wakeups;
  const LockGuard held(lock_);
  countNotification();
  wakeups.claimAll(waiters_);
}

// Relaxed: the look that decides is under the lock, and an old value before it only costs a retry.
void ConditionVariable::countNotification() noexcept {
  notifications_.store(notifications_.load() + 1, std::memory_order_relaxed);
}

}  // namespace weft
