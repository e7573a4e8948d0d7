#pragma once

// Weighted fair queueing of all tenants' runnable fibers.
//
// A tenant's virtual time is the carrier time that it has had, divided by its weight. A carrier
// takes a fiber of the tenant with the least, so the number of a tenant's fibers does not matter.
// A tenant that has had nothing queued starts again from the present, and so banks no credit.
//
// There is one queue and one lock for the process. With a queue for each carrier, a tenant's share
// would depend on where its fibers happened to be. Carriers come here only from their system
// stacks, so a fiber that has yielded competes for the next slice, and other fibers pay nothing.

#include <array>
#include <vector>

#include "sched/src/base/adaptive_lock.hpp"
#include "sched/src/base/ranking.hpp"
#include "sched/src/fiber/account.hpp"
#include "sched/src/fiber/fiber_list.hpp"

namespace weft::detail {

class CoreShared;
class Scheduler;

/// A tenant's entry in the fair queue. The lock of `FairShares` guards its fields.
class Tenant {
 public:
  explicit Tenant(std::size_t carriers) : affine_(carriers) {}

  [[nodiscard]] Account::Time used() const noexcept { return used_.load(); }

 private:
  friend class FairShares;

  using Order = Ranking<Tenant, double>;  // By virtual time.
  using ByPriority = std::array<FiberList, priorityCount>;

  struct AffineQueues {
    ByPriority fibers;
    bool ranLast = false;
    Order::Entry rank;
  };

  double weight_ = 1;
  double virtualTime_ = 0;
  std::atomic<Account::Time> used_{};
  std::size_t queued_ = 0;
  std::size_t running_ = 0;
  std::array<unsigned, priorityCount> passedOver_{};
  ByPriority movable_;
  ByPriority preempted_;  // They go after the others of their priority.
  unsigned preemptedPassedOver_ = 0;
  std::vector<AffineQueues> affine_;  // For each carrier.
  bool mayHaveAffine_ = false;
  Order::Entry movableRank_;
  Order::Entry preemptedRank_;
};

class FairShares {
 public:
  using Time = Account::Time;

  /// What a run is charged in advance, so that the next carrier to choose sees that it has begun.
  static constexpr Time nominalSlice = std::chrono::milliseconds(1);

  FairShares(Scheduler& scheduler, std::size_t carriers)
      : scheduler_(scheduler), slots_(carriers) {}

  // Any thread may call these.

  /// Queues a fiber. `home` is its carrier if it is carrier-affine, or else null. The caller must
  /// notify the carriers.
  void push(Fiber& fiber, const CoreShared* home) noexcept;

  void setWeight(Tenant& tenant, unsigned weight) noexcept;

  // Hints, unless a fence orders them with the push.
  [[nodiscard]] bool hasMovable() const noexcept { return movable_.load() != 0; }
  [[nodiscard]] bool hasWorkFor(std::size_t carrier) const noexcept {
    return hasMovable() || slots_[carrier].affine.load() != 0;
  }

  [[nodiscard]] std::size_t movable() const noexcept { return movable_.load(); }
  [[nodiscard]] std::size_t affineTo(std::size_t carrier) const noexcept {
    return slots_[carrier].affine.load();
  }

  /// Whether some tenant's fiber is on a carrier, which may be blocked.
  [[nodiscard]] bool anyRunning() const noexcept { return running_.load() != 0; }

  /// Whether the carrier should be taken from the fiber that it runs: one that is affine to it
  /// waits, or that fiber's task has been cancelled.
  [[nodiscard]] bool wantsBack(std::size_t carrier) const noexcept {
    return affineTo(carrier) != 0 || slots_[carrier].cancelled.load(std::memory_order_relaxed);
  }

  // Runaways (see `Fiber::isRunaway`) are in no tenant's queue. They run when a carrier has nothing
  // else, and now and then in any case, since one may hold a lock.

  [[nodiscard]] bool hasRunaways() const noexcept { return queuedRunaways() != 0; }
  [[nodiscard]] std::size_t queuedRunaways() const noexcept { return queuedRunaways_.load(); }
  [[nodiscard]] bool runawayIsDue() const noexcept { return runawayIsDue_.load(); }
  /// How many there are, queued or not.
  [[nodiscard]] std::size_t runaways() const noexcept { return liveRunaways_.load(); }
  void countRunaways(int change) noexcept {
    liveRunaways_.fetch_add(static_cast<std::size_t>(change));
  }

  /// Adds the movable fibers to `seen`. They include all that have not started.
  void showTo(QueuedFibers& seen) noexcept;

  // Only the carrier with the given index may call these.

  /// Returns the next fiber to run, or null. Until `chargeAndRelease`, the carrier's time is
  /// charged to that fiber's account.
  Fiber* pickNext(std::size_t carrier) noexcept;
  /// The same for any preempted fiber, whatever its tenant's share.
  Fiber* pickPreempted(std::size_t carrier) noexcept;
  /// The same for a runaway.
  Fiber* pickRunaway(std::size_t carrier) noexcept;
  /// Frees the running slot, and returns how long the fiber ran. Under the test clock that is a
  /// slice if it yielded, and next to nothing otherwise.
  Time chargeAndRelease(std::size_t carrier, bool yielded) noexcept;
  /// Brings the running fiber's account up to date.
  void settle(std::size_t carrier) noexcept;

  /// Charges the running fibers, and ends their slices. The monitor calls it.
  void tick(RealTime now) noexcept;

 private:
  struct alignas(cacheLine) RunningSlot {
    std::atomic<std::size_t> affine{0};  // Written under the lock.
    std::atomic<bool> cancelled{false};  // Written under the lock.
    FiberList affineToSpare;             // Tenants have no queues for spares.
    Tenant::Order affineOrder;           // The tenants with fibers that are affine to it.
    Account* account = nullptr;
    RealTime since;
    RealTime chargedUntil;
  };

  void advance(Tenant& tenant, double virtualTime) noexcept WEFT_REQUIRES(lock_);
  [[nodiscard]] Tenant* firstFor(const Tenant::Order* affine) const noexcept WEFT_REQUIRES(lock_);
  Fiber* beginRun(Fiber& fiber, std::size_t carrier, RealTime now) noexcept WEFT_REQUIRES(lock_);
  void charge(Account& account, Time time, Time refund) noexcept WEFT_REQUIRES(lock_);
  void chargeUntilNow(RunningSlot& slot, Time refund) noexcept WEFT_REQUIRES(lock_);
  Fiber* pop(Tenant& tenant, std::size_t carrier) noexcept WEFT_REQUIRES(lock_);
  static std::size_t nextPriority(Tenant& tenant, const Tenant::AffineQueues& affine) noexcept;
  void preemptFor(const Tenant& newcomer, const CoreShared* home) noexcept WEFT_REQUIRES(lock_);

  Scheduler& scheduler_;
  std::vector<RunningSlot> slots_;
  // Written under the lock, and not at all in a program with no tenants.
  std::atomic<std::size_t> movable_{0};
  std::atomic<std::size_t> running_{0};
  std::atomic<std::size_t> queuedRunaways_{0};
  std::atomic<std::size_t> liveRunaways_{0};
  std::atomic<bool> runawayIsDue_{false};
  AdaptiveLock lock_;
  FiberList runaways_ WEFT_GUARDED_BY(lock_);
  RealTime lastRunawayRun_ WEFT_GUARDED_BY(lock_);
  // The tenants with fibers that any carrier may run, and those among them with preempted ones.
  Tenant::Order movableOrder_ WEFT_GUARDED_BY(lock_);
  Tenant::Order preemptedOrder_ WEFT_GUARDED_BY(lock_);
  double present_ WEFT_GUARDED_BY(lock_) = 0;  // The virtual time of the last tenant to be picked.
};

}  // namespace weft::detail
