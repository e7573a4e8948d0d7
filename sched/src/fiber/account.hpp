#pragma once

#include <atomic>
#include <chrono>
#include <weft/priority.hpp>

#include "fiber.hpp"
#include "sched/src/time/timer.hpp"

namespace weft::detail {

class Tenant;

inline constexpr std::size_t priorityCount = 3;

/// Where the carrier time of a task, and of the threads that it starts, is counted. Those threads
/// keep it alive, and it keeps its tenant alive.
class Account {
 public:
  using Time = std::chrono::nanoseconds;

  Account(const Account&) = delete;
  Account& operator=(const Account&) = delete;

  virtual void retainAccount() noexcept = 0;
  virtual void releaseAccount() noexcept = 0;

  [[nodiscard]] Priority priority() const noexcept { return priority_; }
  [[nodiscard]] Time used() const noexcept { return used_.load(); }

  /// Whether this fiber has outrun a limit whose alarm is for another, its owner.
  [[nodiscard]] bool overdrawnFor(const Fiber& fiber) const noexcept {
    const SwitchFlags& flags = fiber.flags();
    return (overdrawn_.load() && &fiber != &owner_ && !flags.peekHas(SwitchFlags::outlivedTask)) ||
           (outer_ && outer_->overdrawn_.load() && !flags.peekHas(SwitchFlags::outlivedOuterTask));
  }

  /// Whether such a limit is that of a task which has ended, and so cannot answer for the fiber.
  [[nodiscard]] bool overdrawnByEndedTask() const noexcept {
    return endedOverdrawn() || (outer_ && outer_->endedOverdrawn());
  }

  /// Frees a fiber that is about to start or wake from the limits of tasks that have ended. Those
  /// apply only to the fibers that were running, or ready to run, at the task's end.
  void exemptIfOutlived(Fiber& fiber) const noexcept {
    if (endedOverdrawn()) fiber.flags().set(SwitchFlags::outlivedTask);
    if (outer_ && outer_->endedOverdrawn()) fiber.flags().set(SwitchFlags::outlivedOuterTask);
  }

 protected:
  /// With `outer`, which may be null, its time also counts there and for that one's tenant.
  Account(const Fiber& owner, Tenant& tenant, Priority priority, Account* outer) noexcept
      : owner_(owner),
        // Only the outermost is kept, or a task that submits the next would make an endless chain.
        outer_(outer && outer->outer_ ? outer->outer_ : outer),
        tenant_(outer_ ? outer_->tenant_ : tenant),
        priority_(priority) {
    if (outer_) outer_->retainAccount();
  }

  ~Account() {
    if (outer_) outer_->releaseAccount();
  }

  [[nodiscard]] virtual bool ownerHasEnded() const noexcept = 0;

  /// Call it at most once. When its threads have used that much, `alarm` is armed to expire.
  void setLimit(Time limit, Timer& alarm) noexcept {
    limit_ = limit;
    alarm_.store(&alarm);
  }

  /// False if there was none, or its alarm has been or is being armed.
  bool removeLimit() noexcept { return alarm_.exchange(nullptr) != nullptr; }

  /// Stops its other threads. The owner is cancelled first, or it would take their end for success.
  void markOverdrawn() noexcept { overdrawn_.store(true); }

 private:
  friend class FairShares;

  [[nodiscard]] bool endedOverdrawn() const noexcept {
    return overdrawn_.load() && ownerHasEnded();
  }

  const Fiber& owner_;
  Account* outer_;
  Tenant& tenant_;
  Priority priority_;
  std::atomic<bool> overdrawn_{false};  // Set once, by whoever handles the alarm.
  Time limit_ = Time::max();            // Published by the store to `alarm_`.
  std::atomic<Time> used_{};            // Written under the lock of `FairShares`.
  std::atomic<Timer*> alarm_{nullptr};  // Taken by whoever arms or removes it.
};

}  // namespace weft::detail
