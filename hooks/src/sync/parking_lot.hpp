#pragma once

// Queues of waiters, found by the address of an object that has no space for one.
//
//   waiter:  count itself in the bucket; under its lock, look at the object once more; queue; park
//   waker:   change the object; FENCE; if the bucket counts anyone, lock it and wake
//
// A waker uses only the address, since the object may be freed as soon as it has changed. If
// another has been made there since, its waiters wake for nothing, which all of them allow for.
//
// A bucket's queues form a digital search tree on further bits of the address's hash, so finding
// one takes logarithmic time however many there are.

#include <array>
#include <atomic>
#include <bit>
#include <span>

#include "sched/internal/hooks_api.hpp"

namespace weft::hooks {

/// The waker's fence, after libc has changed the object with an atomic read-modify-write.
inline void fenceAfterAtomic() noexcept {
#if !defined(__x86_64__)
  std::atomic_thread_fence(std::memory_order_seq_cst);  // Pairs with the count in `join`.
#endif
}

struct Sleeper : detail::ListLinks<Sleeper> {
  explicit Sleeper(const void* awaited) noexcept : address(awaited), object(awaited) {}

  const void* address;
  const void* object;  ///< What a dump shows.

  std::uint32_t mask = ~0U;  ///< The sleeper is woken only by a mask that shares a bit with this.
  bool first = false;        ///< The sleeper goes to the front of the queue.
  bool starving = false;     ///< From its wake-up until it runs, its object is `overdue`.

  // Only the lot uses these.
  detail::Parker& parker = detail::Parker::current();
  detail::WaitTicket ticket{};
  bool queued = false;
  std::uint64_t arrival = 0;  // Its number among the bucket's sleepers.

  /// The state of an address's queue, which its first sleeper carries.
  struct Queue {
    detail::IntrusiveList<Sleeper> followers;
    std::array<Sleeper*, 2> subtrees{};
    std::uint64_t owedBefore = 0;  // A relay has yet to wake those that arrived before this.
    bool relaying = false;         // A sleeper has been woken, and will call `continueRelay`.
  } queue;
};

class ParkingLot {
 public:
  struct Bucket {
    detail::DeferredWake deferred;  // First, so that it has the bucket's address.
    detail::AdaptiveLock lock;
    std::atomic<std::uint32_t> sleepers{0};  // Written under the lock.
    Sleeper* root WEFT_GUARDED_BY(lock) = nullptr;
    std::uint64_t arrivals WEFT_GUARDED_BY(lock) = 0;
    std::atomic<const void*> overdue{nullptr};  // Set by a waker, cleared by the sleeper.
  };

  /// Whether `wake` may be called from a signal handler. The sleepers of such a lot may be woken
  /// for nothing, and `wake` may count too few.
  enum class SignalSafe : bool { no, yes };

  /// The number of buckets is a power of two.
  constexpr ParkingLot(std::span<Bucket> buckets, detail::WaitReason reason,
                       SignalSafe signalSafe = SignalSafe::no) noexcept
      : buckets_(buckets.data()),
        shift_(64 - std::countr_zero(buckets.size())),
        reason_(reason),
        signalSafe_(signalSafe) {}

  /// Queues the sleeper if `mustWait()`, which runs under the bucket's lock. If it returns true,
  /// the caller must call `park`.
  template <class MustWait>
  [[nodiscard]] bool join(Sleeper& sleeper, MustWait mustWait) noexcept {
    if (!used_.load()) noteFirstUse();
    Bucket& bucket = bucketOf(sleeper.address);
    const detail::LockGuard held(bucket.lock);
    bucket.sleepers.fetch_add(1);
    if (!mustWait()) {
      bucket.sleepers.fetch_sub(1);
      return false;
    }
    add(bucket, sleeper);
    return true;
  }

  /// Parks a sleeper that has joined. Returns false at the deadline. Cancellation does not end the
  /// wait.
  bool park(Sleeper& sleeper, Deadline deadline) noexcept;

  /// Wakes up to `maxCount` sleepers on the address, and returns how many it woke.
  int wake(const void* address, int maxCount, std::uint32_t mask = ~0U) noexcept {
    Bucket& bucket = bucketOf(address);
    return bucket.sleepers.load() == 0 ? 0 : wakeSlow(bucket, address, maxCount, mask);
  }

  // A relay wakes all sleepers of an address, but each by the one before. That takes the waker
  // constant time, and however often it is called, only one of them is runnable for it. An address
  // that has relays gets no other wake-ups, and its sleepers must be free to change carrier.

  /// Returns whether the address has sleepers.
  bool startRelay(const void* address) noexcept;
  /// Each sleeper that a relay has woken must call it. If `pointless()`, which runs under the
  /// bucket's lock and only if sleepers are left, those go on sleeping.
  template <class Pointless>
  void continueRelay(const void* address, Pointless pointless) noexcept {
    Bucket& bucket = bucketOf(address);
    detail::UniqueLock held(bucket.lock);
    Sleeper*& link = linkTo(bucket, address);
    if (link && pointless()) link->queue.owedBefore = 0;
    wakeNextInRelay(bucket, link, held);
  }

  // A lock that is named by an address, and is had in the order of arrival. Such an address gets no
  // other wake-ups.

  void awaitTurn(Sleeper& sleeper) noexcept;
  void endTurn(Sleeper& sleeper) noexcept;

  /// Whether a starving sleeper has been woken and has yet to run. A hint.
  [[nodiscard]] bool overdue(const void* address) const noexcept {
    return bucketOf(address).overdue.load() == address;
  }

  static void installForkHandlers() noexcept;

  int wakeAll(const void* address) noexcept { return wake(address, INT32_MAX); }

 private:
  static std::uint64_t hashOf(const void* address) noexcept {
    return reinterpret_cast<std::uintptr_t>(address) * 0x9e3779b97f4a7c15U;
  }
  Bucket& bucketOf(const void* address) const noexcept {
    return buckets_[hashOf(address) >> shift_];
  }
  /// The place in the tree that has the address's first sleeper, or would have.
  Sleeper*& linkTo(Bucket& bucket, const void* address) const noexcept WEFT_REQUIRES(bucket.lock);
  static void wakeNextInRelay(Bucket& bucket, Sleeper*& link, detail::UniqueLock& held) noexcept
      WEFT_REQUIRES(bucket.lock) WEFT_RELEASE(held);
  [[nodiscard]] bool mayWakeNow(Bucket& bucket) const noexcept;

  void noteFirstUse() noexcept;
  static void emptyAllAfterFork() noexcept;
  static void wakeWholeBucket(detail::DeferredWake& deferred) noexcept;
  void add(Bucket& bucket, Sleeper& sleeper) noexcept WEFT_REQUIRES(bucket.lock);
  int wakeSlow(Bucket& bucket, const void* address, int maxCount, std::uint32_t mask) noexcept;

  Bucket* buckets_;
  int shift_;
  detail::WaitReason reason_;
  SignalSafe signalSafe_;
  std::atomic<bool> used_{false};  // Set by the first waiter.
  ParkingLot* nextUsed_ = nullptr;
};

template <std::size_t Count>
using Buckets = std::array<ParkingLot::Bucket, Count>;

}  // namespace weft::hooks
