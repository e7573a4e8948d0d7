#pragma once

// Queues of waiters, found by the address of an object that has no space for one.
//
//   waiter:  count itself in the bucket; under its lock, look at the object once more; queue; park
//   waker:   change the object; FENCE; if the bucket counts anyone, lock it and wake
//
// A waker uses only the address, since the object may be freed as soon as it has changed. If
// another has been made there since, its waiters wake for nothing, which all of them allow for.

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
  explicit Sleeper(const void* object) noexcept : address(object) {}

  const void* address;
  std::uint32_t mask = ~0U;  ///< The sleeper is woken only by a mask that shares a bit with this.
  bool first = false;        ///< The sleeper goes to the front of the queue.
  bool starving = false;     ///< From its wake-up until it runs, its object is `overdue`.

  // Only the lot uses these.
  detail::Parker& parker = detail::Parker::current();
  detail::WaitTicket ticket{};
  bool queued = false;
  // In the first sleeper of each address: the others, and the bucket's next address.
  detail::IntrusiveList<Sleeper> followers;
  Sleeper* nextAddress = nullptr;
};

class ParkingLot {
 public:
  struct Bucket {
 detail::DeferredWake deferred;  // First, so that it has the bucket's address.
    detail::AdaptiveLock lock;
    std::atomic<std::uint32_t> sleepers{0};  // Written under the lock.
    Sleeper* addresses WEFT_GUARDED_BY(lock) = nullptr;
    std::atomic<const void*> overdue{nullptr};  // Set by a waker, cleared by the sleeper.
  };

  /// Whether `wake` may be called from a signal handler. The sleepers of such a lot may be woken
  /// for
  /// nothing, and `wake` may count too few.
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

  /// Whether a starving sleeper has been woken and has yet to run. A hint.
  [[nodiscard]] bool overdue(const void* address) const noexcept {
    return bucketOf(address).overdue.load() == address;
  }

  static void installForkHandlers() noexcept;

  int wakeAll(const void* address) noexcept { return wake(address, INT32_MAX); }

 private:
  Bucket& bucketOf(const void* address) const noexcept {
    return buckets_[reinterpret_cast<std::uintptr_t>(address) * 0x9e3779b97f4a7c15U >> shift_];
  }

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
