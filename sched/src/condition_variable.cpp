// The user's `unlock` may itself wait, so a waiter is queued before it and armed only after it. A
// notifier can take it out in between. Each of the two marks the record, and whichever does so
// second ends the wait.

#include <weft/condition_variable.hpp>

#include "lifecycle.hpp"
#include "waiter.hpp"

namespace weft {
namespace {

using namespace detail;

// The first to mark it must not touch it again, unless it is its own.
bool marksSecond(Waiter& waiter) noexcept { return std::atomic_ref(waiter.served).exchange(true); }

bool notifyFirst(WaitQueue& waiters, Wakeups& wakeups) noexcept {
  while (Waiter* waiter = waiters.popFront()) {
    if (!marksSecond(*waiter) || wakeups.claim(*waiter)) return true;
  }
  return false;
}

}  // namespace

// It does not give way, as the caller holds its lock.
void ConditionVariable::throwIfCancelled() {
  const Parker& self = Parker::current();
  if (self.mustStop()) self.throwCancelled();
}

bool ConditionVariable::waitOnce(const AnyLock& held, Deadline deadline) {
  lifecycle::refuseInForkedChild();
  Waiter own(Parker::current());
  const RestingWaiter resting(own, this);
  Waiter& waiter = resting.get();
  {
    const std::lock_guard queueing(lock_);
    waiters_.pushBack(waiter);
  }
  held.unlock(held.object);
  resting.arm(WaitReason::condition, &waiters_);
  raceWindow();
  const bool notifiedEarly = marksSecond(waiter);
  if (notifiedEarly && waiter.parker.claim(waiter.ticket)) waiter.parker.deliver(Placement::last);
  WaitOutcome outcome = waiter.parker.park(deadline);
  if (notifiedEarly) outcome = WaitOutcome::notified;  // A cancellation must not swallow it.
  if (outcome != WaitOutcome::notified) leaveQueue(waiters_, waiter, lock_);
  held.lock(held.object);
  if (outcome == WaitOutcome::cancelled) waiter.parker.throwCancelled();
  return outcome == WaitOutcome::notified;
}

void ConditionVariable::notifyOne() noexcept {
  Wakeups wakeups;
  const std::lock_guard held(lock_);
  notifyFirst(waiters_, wakeups);
}

void ConditionVariable::notifyAll() noexcept {
  Wakeups wakeups;
  const std::lock_guard held(lock_);
  while (notifyFirst(waiters_, wakeups)) {
  }
}

}  // namespace weft
