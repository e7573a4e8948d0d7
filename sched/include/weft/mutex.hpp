#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <weft/clock.hpp>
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
  void lock() noexcept;
  [[nodiscard]] bool try_lock() noexcept;
  void unlock() noexcept;

 private:
  bool spin() noexcept;
  void lockSlow() noexcept;
  void unlockSlow() noexcept;

  std::atomic<std::uint32_t> state_{0};
  detail::ShortLock queueLock_;
  detail::WaitQueue waiters_;
  Clock::time_point lastHandOver_;
};

}  // namespace weft
