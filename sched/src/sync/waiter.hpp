#pragma once

#include <cstdlib>
#include <utility>
#include <weft/detail/wait_state.hpp>

#include "sched/src/base/adaptive_lock.hpp"
#include "sched/src/fiber/parker.hpp"

namespace weft::detail {

/// A thread's entry in a `WaitQueue`, guarded by the lock of the queue's owner.
struct Waiter : ListLinks<Waiter> {
  explicit Waiter(Parker& waiting, void* data = nullptr) noexcept
      : parker(waiting), payload(data) {}

  Parker& parker;
  void* payload;
  WaitTicket ticket{};
  bool served = false;  // The waker did what the waiter came for.
};

/// Holds the record to queue, which for a fiber that hibernates is a copy on the heap. Construct it
/// after `Parker::arm`.
class HibernatingWaiter {
 public:
  /// `awaited` is an address in the object that has the queue. If it is null or on the caller's
  /// stack, the fiber does not hibernate.
  HibernatingWaiter(Waiter& own, const void* awaited) noexcept : own_(own) {
    if (own.parker.hibernates() && awaited) [[unlikely]]
      moveToHeap(awaited);
  }

  ~HibernatingWaiter() {
    if (!copy_) [[likely]]
      return;
    own_.served = copy_->served;
    std::free(copy_);
  }

  HibernatingWaiter(const HibernatingWaiter&) = delete;
  HibernatingWaiter& operator=(const HibernatingWaiter&) = delete;

  [[nodiscard]] Waiter& get() const noexcept { return copy_ ? *copy_ : own_; }

 private:
  void moveToHeap(const void* awaited) noexcept;

  Waiter& own_;
  Waiter* copy_ = nullptr;
};

/// Restores the stack of a claimed fiber that may be hibernating. Call it before using that stack.
WEFT_FOR_HOOKS void thawClaimed(Parker& claimed) noexcept;

/// Removes a waiter after a timeout or cancellation, unless a waker has already removed it. The
/// caller must not hold `lock`.
inline void leaveQueue(WaitQueue& queue, Waiter& waiter, AdaptiveLock& lock) noexcept {
  const LockGuard held(lock);
  if (queue.contains(waiter)) queue.remove(waiter);
}

/// How `parkIn` waits.
struct QueueWait {
  WaitReason reason;
  Deadline deadline{};
  Cancellable cancellable = Cancellable::yes;
  const void* awaited = nullptr;  ///< An address in the awaited object, for dumps.
  bool atFront = false;           ///< Queues the waiter ahead of the others.
  bool mayHibernate = false;      ///< Lets the fiber hibernate. See `HibernatingWaiter`.
};

/// Queues the waiter, unlocks `held` and parks. `held` must guard `queue`. On return the waiter is
/// in no queue and `held` is unlocked.
[[gnu::always_inline]] inline WaitOutcome parkIn(WaitQueue& queue, Waiter& own, UniqueLock& held,
                                                 const QueueWait& wait) WEFT_RELEASE(held) {
  WEFT_ASSERT(&own.parker == &Parker::current());
  own.ticket = own.parker.arm(wait.reason, wait.cancellable, wait.awaited);
  const HibernatingWaiter record(own, wait.mayHibernate ? &queue : nullptr);
  Waiter& waiter = record.get();
  if (wait.atFront) {
    queue.pushFront(waiter);
  } else {
    queue.pushBack(waiter);
  }
  held.unlock();
  const WaitOutcome outcome = waiter.parker.park(wait.deadline);
  if (outcome != WaitOutcome::notified) leaveQueue(queue, waiter, held.mutex());
  return outcome;
}

/// The usual wait: cancellable, at the back of `queue`, and hibernating where that is safe.
[[gnu::always_inline]] inline WaitOutcome parkIn(WaitQueue& queue, Waiter& own, UniqueLock& held,
                                                 WaitReason reason, Deadline deadline)
    WEFT_RELEASE(held) {
  // The awaited work may be Weft's own, and use variables on the waiter's stack.
  const bool forWork = reason == WaitReason::join || reason == WaitReason::executor ||
                       reason == WaitReason::blocking;
  return parkIn(
      queue, own, held,
      {.reason = reason, .deadline = deadline, .awaited = &queue, .mayHibernate = !forWork});
}

/// Calls `parkIn`, and returns false if the deadline passed. Throws `Cancelled`.
inline bool waitIn(WaitQueue& queue, Waiter& own, UniqueLock& held, WaitReason reason,
                   Deadline deadline = {}) WEFT_RELEASE(held) {
  const WaitOutcome outcome = parkIn(queue, own, held, reason, deadline);
  if (outcome == WaitOutcome::cancelled) own.parker.throwCancelled();
  return outcome == WaitOutcome::notified;
}

/// Waiters that have been claimed under a lock, and are woken when this is destroyed. Declare it
/// before the lock guard: the lock is then free before any of them can run and destroy it.
class Wakeups {
 public:
  Wakeups() noexcept = default;
  Wakeups(const Wakeups&) = delete;
  Wakeups& operator=(const Wakeups&) = delete;

  ~Wakeups() {
    Waiter* waiter = claimed_.front();
    if (!waiter) return;
    const Placement placement = waiter->listNext ? Placement::last : Placement::next;
    while (waiter) {
      waiter->listPrev = nullptr;  // A select asks each of its queues whether it is still in there.
      std::exchange(waiter, waiter->listNext)->parker.deliver(placement);
    }
  }

  /// Claims and returns the first waiter whose wait has not ended, or null. The caller must hold
  /// the queue's lock.
  Waiter* claimOne(WaitQueue& queue) noexcept {
    while (Waiter* waiter = queue.popFront()) {
      if (!waiter->parker.claim(waiter->ticket)) continue;
      if (waiter->payload && waiter->parker.hibernates()) [[unlikely]]
        thawClaimed(waiter->parker);
      claimed_.pushBack(*waiter);
      return waiter;
    }
    return nullptr;
  }

  void claimAll(WaitQueue& queue) noexcept {
    while (claimOne(queue)) {
    }
  }

 private:
  WaitQueue claimed_;
};

}  // namespace weft::detail
