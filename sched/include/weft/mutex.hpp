#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <weft/clock.hpp>
#include <weft/detail/carrier_head.hpp>
#include <weft/detail/wait_state.hpp>

namespace weft {

/// A lock that parks its waiters, for `std::lock_guard` and its kin. It may be held across any
/// wait. A newcomer may overtake the waiters, but the first of them gets the lock within about a
/// millisecond of unlocks.
class WEFT_API Mutex {
 public:
  constexpr Mutex() noexcept = default;
  Mutex(const Mutex&) = delete;
  Mutex& operator=(const Mutex&) = delete;

  /// Parks until the lock is free. Cancellation does not interrupt it.
  void lock() noexcept {
    const detail::CarrierHead* here = detail::CarrierHead::current();
    std::uint32_t free = 0;
    if (!here || here->sliceExpired.load(std::memory_order_relaxed) || __tsan_acquire ||
        !state_.compare_exchange_strong(free, locked)) [[unlikely]] {
      return lockSlow();
    }
    setHolder(detail::FiberHead::idOf(detail::FiberHead::current()));
  }

  [[nodiscard]] bool try_lock() noexcept;

  void unlock() noexcept {
    setHolder(0);
    std::uint32_t expected = locked;
    if (__tsan_acquire || !state_.compare_exchange_strong(expected, 0)) [[unlikely]]
      unlockSlow();
  }

 private:
  enum Bits : std::uint32_t { locked = 1, hasWaiters = 2 };

  void setHolder(std::uint64_t id) noexcept { holder_.store(id, std::memory_order_relaxed); }

  void lockSlow() noexcept;
  void unlockSlow() noexcept;

  std::atomic<std::uint32_t> state_{0};
  detail::AdaptiveLock queueLock_;
  std::atomic<std::uint64_t> holder_{0};  // For dumps. The holder writes it.
  detail::WaitQueue waiters_ WEFT_GUARDED_BY(queueLock_);
  Clock::time_point lastHandOver_ WEFT_GUARDED_BY(queueLock_);
};

}  // namespace weft
