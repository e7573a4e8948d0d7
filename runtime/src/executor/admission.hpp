#pragma once

// The limits on all tenants' tasks together. Tenants use its lock as their own, and it guards all
// of this.
//
// A free concurrency slot goes to the waiting tenant that has held slots for the least time, over
// its weight. Counting starts instead would let a tenant with long tasks end up with all the slots.
//
// A slot time grows while its tenant holds slots, so the key by which a tenant is ranked is only a
// lower bound. `pickForSlot` brings the first tenant's up to date until that one stays first. The
// rankings of waiting tenants may also hold some that no longer wait, which leave when they are
// first.

#include <memory>
#include <string>
#include <weft/configure.hpp>
#include <weft/load.hpp>

#include "name_registry.hpp"
#include "sched/src/base/adaptive_lock.hpp"
#include "sched/src/base/ranking.hpp"

namespace weft::detail {

class ExecutorCore;

/// The limits of one executor, or of the process.
struct AdmissionLimits {
  /// Throws `std::invalid_argument`.
  template <class Options>
  static AdmissionLimits from(const Options& options) {
    return {maxRunningFrom(options.maxRunning), options.maxQueued.value_or(SIZE_MAX),
            options.maxQueueDelay.value_or(std::chrono::nanoseconds::max()).nanoseconds()};
  }

  static std::size_t maxRunningFrom(std::optional<std::size_t> option) {
    if (option == 0U) {
      throw std::invalid_argument("weft: maxRunning must be at least 1; leave it out for no limit");
    }
    return option.value_or(SIZE_MAX);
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
  /// What a tenant has, and what it waits for.
  struct Demand {
    std::size_t running = 0;
    std::size_t queued = 0;
    bool hasOwnSlot = false;
    bool hasSubmitters = false;
    std::optional<Clock::time_point> queuedSince;  ///< Of its oldest queued task.
  };

  /// One tenant.
  struct Member : ListLinks<Member> {
    Member(ExecutorCore& tenant, unsigned share) noexcept : executor(tenant), weight(share) {}

    ExecutorCore& executor;
    unsigned weight;
    std::size_t running = 0;
    std::size_t queued = 0;
    double slotTime = 0;  // As of `accruedAt`.
    std::chrono::nanoseconds accruedAt{};
    Ranking<Member, double>::Entry slotRank;
    Ranking<Member, double>::Entry capacityRank;
    Ranking<Member, Clock::time_point>::Entry ageRank;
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
    members_.pushBack(member);
    ++memberCount_;
  }
  /// The tenant must have no tasks left.
  void leave(Member& member) noexcept {
    lock_.assertHeld();
    WEFT_ASSERT(member.running == 0 && member.queued == 0);
    members_.remove(member);
    wantingSlots_.remove(member.slotRank);
    wantingCapacity_.remove(member.capacityRank);
    --memberCount_;
  }
  /// The tenant must call it whenever it may have come to want more, or its counts have changed.
  void update(Member& member, const Demand& demand) noexcept;
  void setWeight(Member& member, unsigned weight) noexcept;

  [[nodiscard]] bool hasSlot() const noexcept {
    lock_.assertHeld();
    return running_ < limits_.maxRunning;
  }
  /// Returns the tenant with the least slot time among those that can use a free slot, or null.
  ExecutorCore* pickForSlot() noexcept;
  /// Returns the tenant with the least of the queue, over its weight, among those that can accept
  /// the task of a waiting submitter, or null.
  ExecutorCore* pickForCapacity() noexcept;

  /// Returns false if the process is full and this tenant has its share of the queue.
  [[nodiscard]] bool mayQueue(const Member& member) const noexcept;
  void noteRejection() noexcept {
    lock_.assertHeld();
    lastOverload_ = Clock::now();
  }
  /// Returns the longest wait of any queued task. If the process limits its slots, this leaves out
  /// tenants that only their own limit holds back.
  [[nodiscard]] std::chrono::nanoseconds oldestWait() const noexcept;

  /// Counts the callers of `submitWhenRoom` that wait on any tenant.
  void countSubmitter(int change) noexcept;

 private:
  using Members = IntrusiveList<Member>;

  void runClock() noexcept WEFT_REQUIRES(lock_);
  void accrue(Member& member) noexcept WEFT_REQUIRES(lock_);
  [[nodiscard]] double pressure(std::chrono::nanoseconds oldest) const noexcept
      WEFT_REQUIRES(lock_);

  AdmissionLimits limits_;
  AdaptiveLock lock_;
  Members members_ WEFT_GUARDED_BY(lock_);
  Ranking<Member, double> wantingSlots_ WEFT_GUARDED_BY(lock_);     // By slot time.
  Ranking<Member, double> wantingCapacity_ WEFT_GUARDED_BY(lock_);  // By queued tasks over weight.
  Ranking<Member, Clock::time_point> byOldestTask_ WEFT_GUARDED_BY(lock_);
  std::size_t memberCount_ WEFT_GUARDED_BY(lock_) = 0;
  std::size_t running_ WEFT_GUARDED_BY(lock_) = 0;
  std::size_t queued_ WEFT_GUARDED_BY(lock_) = 0;
  std::ptrdiff_t submitters_ WEFT_GUARDED_BY(lock_) = 0;
  std::uint64_t waitingWeight_ WEFT_GUARDED_BY(lock_) = 0;
  // Slots cost something only while they are wanted: this clock runs only then.
  std::chrono::nanoseconds contendedTime_ WEFT_GUARDED_BY(lock_){0};
  Clock::time_point clockReadAt_ WEFT_GUARDED_BY(lock_);
  // The slot time of the last tenant to be given a slot.
  double present_ WEFT_GUARDED_BY(lock_) = 0;
  std::optional<Clock::time_point> lastOverload_ WEFT_GUARDED_BY(lock_);
};

}  // namespace weft::detail
