#pragma once

#include <cstddef>
#include <weft/deadline.hpp>
#include <weft/detail/wait_state.hpp>

namespace weft {

/// Counts work that is under way. Unlike a `Latch`, it can count up and be used again.
class WEFT_API WaitGroup {
 public:
  constexpr WaitGroup() noexcept = default;
  WaitGroup(const WaitGroup&) = delete;
  WaitGroup& operator=(const WaitGroup&) = delete;

  /// Throws `std::logic_error`, and changes nothing, if the count would go below zero.
  void add(std::ptrdiff_t amount = 1);
  void done() { add(-1); }

  /// Parks until the count is zero. Throws `Cancelled`.
  void wait() { static_cast<void>(waitFor({})); }
  /// The same, but returns false if the deadline passes first.
  [[nodiscard]] bool waitFor(Deadline deadline);

 private:
  detail::AdaptiveLock lock_;
  std::ptrdiff_t count_ WEFT_GUARDED_BY(lock_) = 0;
  detail::WaitQueue waiters_ WEFT_GUARDED_BY(lock_);
};

}  // namespace weft
