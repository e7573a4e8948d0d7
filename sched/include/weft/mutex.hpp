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
    std::uintptr_t free = 0;
    if (!here || here->sliceOver.load(std::memory_order_relaxed) || __tsan_acquire ||
        !state_.compare_exchange_strong(free, heldBy(here))) [[unlikely]] {
      lockSlow();
    }
  }

  [[nodiscard]] bool try_lock() noexcept;

  void unlock() noexcept {
    std::uintptr_t state = state_.load(std::memory_order_relaxed);  // The exchange checks it.
    if ((state & hasWaiters) || __tsan_acquire || !state_.compare_exchange_strong(state, 0))
        [[unlikely]] {
      unlockSlow();
    }
  }

 private:
  enum Bits : std::uintptr_t { locked = 1, hasWaiters = 2 };

  static std::uintptr_t heldBy(const detail::CarrierHead* here) noexcept {
    // Relaxed: this thread wrote it.
    return locked | reinterpret_cast<std::uintptr_t>(
                        here ? here->runningFiber.load(std::memory_order_relaxed) : nullptr);
  }

  bool spin() noexcept;
  void lockSlow() noexcept;
  void unlockSlow() noexcept;

  std::atomic<std::uintptr_t> state_{0};  // The bits, and for dumps the holder's address.
  detail::ShortLock queueLock_;
  detail::WaitQueue waiters_;
  Clock::time_point lastHandOver_;
};

}  // namespace weft
