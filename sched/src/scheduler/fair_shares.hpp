#pragma once

// The runnable fibers of all tenants, and whose turn it is.
//
// A tenant's virtual time is the carrier time that it has had, divided by its weight. A carrier
// takes a fiber of the tenant with the least, so the number of a tenant's fibers does not matter.
// One that has had nothing queued starts again from the present, and so banks no credit.
//
// There is one queue and one lock for the process. With a queue for each carrier, a tenant's share
// would depend on where its fibers happened to be. Carriers come here only from their own stacks,
// so a fiber that has given way is in the running for the next turn, and other fibers pay nothing.

#include <array>
#include <set>
#include <vector>

#include "sched/src/base/adaptive_lock.hpp"
#include "sched/src/fiber/account.hpp"
#include "sched/src/fiber/fiber_list.hpp"

namespace weft::detail {

class CoreShared;
class Scheduler;

/// The lock of `FairShares` guards it.
class Tenant {
 public:
  Tenant(unsigned weight, std::size_t carriers);

  [[nodiscard]] Account::Time used() const noexcept { return used_.load(); }

 private:
  friend class FairShares;

  struct Earlier {
    bool operator()(const Tenant* a, const Tenant* b) const noexcept {
      return a->virtualTime_ < b->virtualTime_;
    }
  };
  using Order = std::multiset<Tenant*, Earlier>;
  using ByPriority = std::array<FiberList, priorityCount>;

  struct AffineQueues {
    ByPriority fibers;
    bool ranLast = false;
  };

  double weight_;
  double virtualTime_ = 0;
  std::atomic<Account::Time> used_{};
  std::size_t queued_ = 0;
  std::size_t running_ = 0;
  std::array<unsigned, priorityCount> passedOver_{};
  ByPriority movable_;
  std::vector<AffineQueues> affine_;  // For each carrier.
  // It is in the order while it has fibers queued, and otherwise keeps its node here.
  Order::iterator position_;
  Order::node_type node_;
};

class FairShares {
 public:
  using Time = Account::Time;

  /// What a run is charged in advance, so that the next carrier to choose sees that it has begun.
  static constexpr Time nominalSlice = std::chrono::milliseconds(1);

  FairShares(Scheduler& scheduler, std::size_t carriers)
      : scheduler_(scheduler), slots_(carriers) {}

  // For any thread.

  /// The caller tells the carriers. `home` may be null.
  void push(Fiber& fiber, const CoreShared* home) noexcept;

  // Hints, unless a fence orders them with the push.
  [[nodiscard]] bool hasMovable() const noexcept { return movable_.load() != 0; }
  [[nodiscard]] bool hasWorkFor(std::size_t carrier) const noexcept {
    return hasMovable() || slots_[carrier].affine.load() != 0;
  }

  [[nodiscard]] std::size_t movable() const noexcept { return movable_.load(); }
  [[nodiscard]] std::size_t affineTo(std::size_t carrier) const noexcept {
    return slots_[carrier].affine.load();
  }

  /// The movable ones, among which are all that have not started.
  void showTo(QueuedFibers& seen) noexcept;

  // For that carrier's thread.

  /// The fiber whose turn it is, or null. From now until `chargeAndRelease` the carrier's time is
  /// its account's.
  Fiber* pickNext(std::size_t carrier) noexcept;
  /// Returns how long it sat. Under the test clock that is a slice if it gave way, and next to
  /// nothing otherwise.
  Time chargeAndRelease(std::size_t carrier, bool yielded) noexcept;
  /// Brings the seated fiber's account up to date.
  void settle(std::size_t carrier) noexcept;

  /// For the monitor. Charges the seated fibers, and ends their turns.
  void tick() noexcept;

 private:
  struct alignas(cacheLine) RunningSlot {
    std::atomic<std::size_t> affine{0};  // Written under the lock.
    Account* account = nullptr;
    RealTime since;
    RealTime chargedUntil;
  };

  void advance(Tenant& tenant, double virtualTime) noexcept WEFT_REQUIRES(lock_);
  void charge(Account& account, Time time, Time refund) noexcept WEFT_REQUIRES(lock_);
  void chargeUntilNow(RunningSlot& slot, Time refund) noexcept WEFT_REQUIRES(lock_);
  Fiber* pop(Tenant& tenant, std::size_t carrier) noexcept WEFT_REQUIRES(lock_);
  static std::size_t nextPriority(Tenant& tenant, const Tenant::AffineQueues& affine) noexcept;
  void makeRoomFor(const Tenant& newcomer, const CoreShared* home) noexcept WEFT_REQUIRES(lock_);

  Scheduler& scheduler_;
  std::vector<RunningSlot> slots_;
  // Written under the lock, and not at all in a program with no tenants.
  std::atomic<std::size_t> movable_{0};
  std::atomic<std::size_t> running_{0};
  AdaptiveLock lock_;
  Tenant::Order order_ WEFT_GUARDED_BY(lock_);
  double present_ WEFT_GUARDED_BY(lock_) =
      0;  // The virtual time of the last tenant to be given a turn.
};

}  // namespace weft::detail
