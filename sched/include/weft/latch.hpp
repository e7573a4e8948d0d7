#pragma once

#include <atomic>
#include <cstddef>
#include <weft/deadline.hpp>
#include <weft/detail/wait_state.hpp>

namespace weft {

/// Opens for good once it has been counted down to zero.
class WEFT_API Latch {
 public:
  /// Throws `std::invalid_argument` if `count` is negative.
  explicit Latch(std::ptrdiff_t count);
  Latch(const Latch&) = delete;
  Latch& operator=(const Latch&) = delete;

  /// Does nothing once the latch is open.
  void countDown() noexcept;
  /// Parks until the latch is open. Throws `Cancelled`.
  void wait();
  /// The same, but returns false if the deadline passes first.
  [[nodiscard]] bool waitFor(Deadline deadline);

 private:
  std::atomic<std::ptrdiff_t> count_;
  detail::AdaptiveLock lock_;
  // Waiters read this under the lock, and never the count: one that saw zero could free the latch
  // while the last countDown still used it.
  bool open_ WEFT_GUARDED_BY(lock_);
  detail::WaitQueue waiters_ WEFT_GUARDED_BY(lock_);
};

}  // namespace weft
