#pragma once

#include <cstddef>
#include <weft/deadline.hpp>
#include <weft/detail/wait_state.hpp>

namespace weft {

/// Counts permits, and gives them out first come, first served.
class WEFT_API Semaphore {
 public:
  /// Throws `std::invalid_argument` if `permits` is negative.
  explicit Semaphore(std::ptrdiff_t permits);
  Semaphore(const Semaphore&) = delete;
  Semaphore& operator=(const Semaphore&) = delete;

  /// Parks until it has a permit. If it throws `Cancelled`, it took none.
  void acquire();
  /// The same, but returns false if the deadline passes first.
  [[nodiscard]] bool tryAcquireFor(Deadline deadline);
  /// Adds a permit. Any thread may call it.
  void release() noexcept;

 private:
  detail::AdaptiveLock lock_;
  std::ptrdiff_t permits_ WEFT_GUARDED_BY(lock_);
  detail::WaitQueue waiters_ WEFT_GUARDED_BY(lock_);
};

}  // namespace weft
