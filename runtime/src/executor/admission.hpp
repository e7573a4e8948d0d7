#pragma once

// The limits on all tenants' tasks together. Tenants use its lock as their own, and it guards all
// of this.
//
// A free concurrency slot goes to the waiting tenant that has held slots for the least time, over
// its weight. Counting starts instead would let a tenant with long tasks end up with all the slots.

#include <memory>
#include <string>
#include <weft/configure.hpp>
#include <weft/load.hpp>

#include "name_registry.hpp"
#include "sched/src/base/adaptive_lock.hpp"

namespace weft::detail {

class ExecutorCore;

/// The limits of one executor, or of the process.
struct AdmissionLimits {
  /// Throws `std::invalid_argument`.
  template <class Options>
  static AdmissionLimits from(const Options& options) {
    if (options.maxRunning == 0U) {
      throw std::invalid_argument("weft: maxRunning must be at least 1; leave it out for no limit");
    }
    return {options.maxRunning.value_or(SIZE_MAX), options.maxQueued.value_or(SIZE_MAX),
            options.maxQueueDelay.value_or(std::chrono::nanoseconds::max()).nanoseconds()};
  }

  [[nodiscard]] bool limitsDelay() const noexcept {
    return maxQueueDelay != std::chrono::nanoseconds::max();
  }
  std::size_t maxRunning = SIZE_MAX;
  std::size_t maxQueued = SIZE_MAX;
  std::chrono::nanoseconds maxQueueDelay = std::chrono::nanoseconds::max();
};

class Admission {
 public:
  /// One tenant.
  struct Member : ListLinks<Member> {
    Member(ExecutorCore& tenant, unsigned share) noexcept : executor(tenant), weight(share) {}

    ExecutorCore& executor;
    unsigned weight;
    std::size_t running = 0;
    std::size_t queued = 0;
    double slotTime = 0;  // As of `accruedAt`.
    std::chrono::nanoseconds accruedAt{};
  };

  /// It exists before the runtime starts, since tenants may.
  static Admission& instance() noexcept;

  /// The runtime calls it as it starts, which is before any tenant has a task.
  void setLimits(const AdmissionLimits& limits) noexcept { limits_ = limits; }

  [[nodiscard]] AdaptiveLock& lock() noexcept { return lock_; }

  /// The caller must not hold the lock. For every function below, it must.
  LoadSnapshot snapshot();

  void join(Member& member) noexcept {
    lock_.assertHeld();
    quiet_.pushBack(member);
    ++memberCount_;
  }
  /// The tenant must have no tasks left.
  void leave(Member& member) noexcept {
    lock_.assertHeld();
    WEFT_ASSERT(member.running == 0 && member.queued == 0);
    quiet_.remove(member);
    --memberCount_;
  }
  /// Records a tenant's new counts.
  void update(Member& member, std::size_t running, std::size_t queued) noexcept;

  [[nodiscard]] bool hasSlot() const noexcept {
    lock_.assertHeld();
    return running_ < limits_.maxRunning;
  }
  /// Returns the tenant with the least slot time among those for which `wants` is true, or null.
  ExecutorCore* pickNext(bool (ExecutorCore::*wants)() const noexcept) noexcept;

  /// Returns false if the process is full and this tenant has its share of the queue.
  [[nodiscard]] bool mayQueue(const Member& member) const noexcept;
  void noteRejection() noexcept {
    lock_.assertHeld();
    lastOverload_ = Clock::now();
  }
  /// Returns the longest wait of any queued task. If the process limits its slots, this leaves out
  /// tenants that only their own limit holds back.
  [[nodiscard]] std::chrono::nanoseconds oldestWait() const noexcept;

  /// Callers of `submitWhenRoom` on any tenant, for whom another's progress may free capacity.
  [[nodiscard]] bool hasSubmitters() const noexcept {
    lock_.assertHeld();
    return submitters_ != 0;
  }
  void countSubmitter(int change) noexcept;

 private:
  using Members = IntrusiveList<Member>;

  void runClock() noexcept WEFT_REQUIRES(lock_);
  [[nodiscard]] double pressure(std::chrono::nanoseconds oldest) const noexcept
      WEFT_REQUIRES(lock_);

  AdmissionLimits limits_;
  AdaptiveLock lock_;
  Members waiting_ WEFT_GUARDED_BY(lock_);  // Those with queued tasks.
  Members quiet_ WEFT_GUARDED_BY(lock_);
  std::size_t memberCount_ WEFT_GUARDED_BY(lock_) = 0;
  std::size_t running_ WEFT_GUARDED_BY(lock_) = 0;
  std::size_t queued_ WEFT_GUARDED_BY(lock_) = 0;
  std::ptrdiff_t submitters_ WEFT_GUARDED_BY(lock_) = 0;
  std::uint64_t waitingWeight_ WEFT_GUARDED_BY(lock_) = 0;
  // Slots cost something only while they are wanted: this clock runs only then.
  std::chrono::nanoseconds contendedTime_ WEFT_GUARDED_BY(lock_){0};
  Clock::time_point clockReadAt_ WEFT_GUARDED_BY(lock_);
  double present_ WEFT_GUARDED_BY(lock_) =
      0;  // The slot time of the last tenant to be given a slot.
  std::optional<Clock::time_point> lastOverload_ WEFT_GUARDED_BY(lock_);
};

}  // namespace weft::detail
