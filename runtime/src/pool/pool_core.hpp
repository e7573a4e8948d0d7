#pragma once

// The implementation of every `ResourcePool`. Its leases share it, so it outlives the handle.
//
// Each resource takes one of `size` slots, from when its making begins until it has been destroyed:
//
//   making -> leased <-> idle          and from each of these -> being destroyed
//        \_______________/
//
// A caller that finds nothing idle queues a request. A resource that comes free goes straight to
// the first request, so a newcomer cannot overtake. While there is a free slot, each request also
// gets a maker: a thread of the pool's own, which carries on if the caller leaves. A request never
// relies on an older maker then, since that one may hang.
//
// One more thread, the keeper, exists while something will fall due: the end of an idle resource's
// time, or another try at making a spare one. It sleeps until exactly then.
//
// No user code runs under the lock, and nothing is allocated or freed there. So whoever changes the
// state asks `lacksThread` before unlocking, and calls `startThreads` afterwards.

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <weft/resource_pool.hpp>

#include "sched/src/sync/waiter.hpp"

namespace weft::detail {

class PoolThread;
struct PoolRequest;

/// One resource. The pool's lock guards the fields, except for `resource`, which is its holder's.
struct PoolSlot : ListLinks<PoolSlot> {
  AnyResource resource{nullptr, nullptr};
  PoolRequest* madeFor = nullptr;  ///< While it is being made, and that caller still waits.
  std::uint64_t generation = 0;    ///< The number of calls to `clear` before its making began.
  Deadline endOfLife;
  Deadline endOfIdling;
};

/// A request's links in the list of those that have no maker.
struct MakerlessLinks : ListLinks<MakerlessLinks> {};

/// A caller of `acquire` that waits. The pool's lock guards it while it is queued.
struct PoolRequest : ListLinks<PoolRequest>, MakerlessLinks {
  WaitQueue caller;
  PoolSlot* making = nullptr;
  // The answer is one of these, or neither if the pool has closed or its maker was cancelled.
  std::unique_ptr<PoolSlot> slot;
  std::exception_ptr failure;
  bool fresh = false;  ///< The resource has just been made, and needs no check.
};

class PoolCore : public std::enable_shared_from_this<PoolCore>, public ListLinks<PoolCore> {
 public:
  using OwnedSlot = std::unique_ptr<PoolSlot>;

  /// Throws `std::invalid_argument`.
  PoolCore(ResourcePoolOptions options, std::function<AnyResource()> make,
           std::function<bool(void*)> isSound);

  /// Returns null with an error if the time is up or too many wait. Throws `Cancelled`, and what
  /// the user's functions throw.
  [[nodiscard]] OwnedSlot acquire(Deadline deadline, std::error_code& error);
  // Each lease ends with one of these two.
  void giveBack(OwnedSlot slot) noexcept;
  void discard(OwnedSlot slot) noexcept;

  [[nodiscard]] ResourcePoolStats stats() noexcept;
  void clear() noexcept;
  /// Answers every request with `failure`, which is null once the pool has closed.
  void failWaiting(const std::exception_ptr& failure) noexcept;

  /// Begins to make `minIdle` resources, now or once the runtime starts.
  void open() noexcept;
  /// The runtime calls it when it has started.
  static void openDormantPools() noexcept;
  /// Ends the pool's threads, and destroys what is idle. The handle's destructor calls it.
  void close() noexcept;

 private:
  friend class PoolThread;

  // Lending, in pool_core.cpp.
  std::error_code obtain(PoolRequest& request, Deadline deadline, OwnedSlot rejected);
  std::error_code awaitAnswer(PoolRequest& request, Deadline deadline);
  bool passesCheck(OwnedSlot& slot, Deadline deadline);
  void dequeue(PoolRequest& request, Wakeups& wakeups) noexcept WEFT_REQUIRES(lock_);
  void place(OwnedSlot& slot, PoolRequest* request, bool fresh, Wakeups& wakeups) noexcept
      WEFT_REQUIRES(lock_);
  OwnedSlot takeIdle(PoolSlot& slot) noexcept WEFT_REQUIRES(lock_);
  void destroy(OwnedSlot slot) noexcept;
  // How many requests can be answered although no lease ends.
  [[nodiscard]] std::size_t unleased() const noexcept WEFT_REQUIRES(lock_) {
    return options_.size - leasedCount_;
  }
  [[nodiscard]] std::size_t waiting() const noexcept WEFT_REQUIRES(lock_) {
    return requestCount_ > unleased() ? requestCount_ - unleased() : 0;
  }

  // The pool's threads, in pool_threads.cpp.
  void startThreads() noexcept;
  void startMaker();
  void endMaking(OwnedSlot slot, std::exception_ptr failure) noexcept;
  void fail(PoolRequest* request, std::exception_ptr& failure, Wakeups& wakeups) noexcept
      WEFT_REQUIRES(lock_);
  [[nodiscard]] PoolRequest* requestWithoutMaker() const noexcept WEFT_REQUIRES(lock_) {
    return static_cast<PoolRequest*>(makerless_.front());
  }
  [[nodiscard]] bool lacksMaker() const noexcept WEFT_REQUIRES(lock_);
  [[nodiscard]] bool lacksKeeper() const noexcept WEFT_REQUIRES(lock_) {
    return !closed_ && !keeper_ && !upkeepAt_.never();
  }
  [[nodiscard]] bool lacksThread() const noexcept WEFT_REQUIRES(lock_) {
    return lacksMaker() || lacksKeeper();
  }
  void startKeeper();

  // What falls due with time, in pool_upkeep.cpp.
  void keep();
  void destroyOutdated() noexcept;
  void planUpkeep(Deadline when, Wakeups& wakeups) noexcept WEFT_REQUIRES(lock_);
  void backOff(Wakeups& wakeups) noexcept WEFT_REQUIRES(lock_);
  void leaveDormantPools() noexcept;
  [[nodiscard]] Deadline endOfSurplus() const noexcept WEFT_REQUIRES(lock_);
  [[nodiscard]] bool lacksSpare() const noexcept WEFT_REQUIRES(lock_);

  const ResourcePoolOptions options_;
  const std::function<AnyResource()> make_;
  const std::function<bool(void*)> isSound_;

  AdaptiveLock lock_;
  std::size_t slotCount_ WEFT_GUARDED_BY(lock_) = 0;
  IntrusiveList<PoolSlot> idle_ WEFT_GUARDED_BY(lock_);  // It owns them. The newest is last.
  std::size_t idleCount_ WEFT_GUARDED_BY(lock_) = 0;
  IntrusiveList<PoolRequest> requests_ WEFT_GUARDED_BY(lock_);  // Empty if anything is idle.
  std::size_t requestCount_ WEFT_GUARDED_BY(lock_) = 0;
  IntrusiveList<MakerlessLinks> makerless_ WEFT_GUARDED_BY(lock_);  // Requests without `making`.
  std::size_t makingCount_ WEFT_GUARDED_BY(lock_) = 0;
  std::size_t leasedCount_ WEFT_GUARDED_BY(lock_) = 0;  // With those that are being checked.
  IntrusiveList<PoolThread> threads_ WEFT_GUARDED_BY(lock_);
  std::size_t threadCount_ WEFT_GUARDED_BY(lock_) = 0;
  bool closed_ WEFT_GUARDED_BY(lock_) = false;
  bool handleGone_ WEFT_GUARDED_BY(lock_) = false;

  std::uint64_t generation_ WEFT_GUARDED_BY(lock_) = 0;
  PoolThread* keeper_ WEFT_GUARDED_BY(lock_) = nullptr;
  WaitQueue sleepingKeeper_ WEFT_GUARDED_BY(lock_);
  Deadline upkeepAt_ WEFT_GUARDED_BY(lock_);  // Nothing falls due before it.
  // After a failure, no spare resource is made until `retryAt_`. A success resets both.
  std::optional<Deadline> retryAt_ WEFT_GUARDED_BY(lock_);
  std::chrono::nanoseconds retryDelay_ WEFT_GUARDED_BY(lock_){0};
};

}  // namespace weft::detail
