#pragma once

#include <cstddef>
#include <weft/detail/export.hpp>
#include <weft/detail/wait_state.hpp>

namespace weft {

/// Holds threads until all of a group have arrived, round after round.
class WEFT_API Barrier {
 public:
  /// Throws `std::invalid_argument` for fewer than one.
  explicit Barrier(std::ptrdiff_t parties);
  Barrier(const Barrier&) = delete;
  Barrier& operator=(const Barrier&) = delete;

  /// Parks until the round is complete. True for one thread of each round. If it throws `Cancelled`
  /// it has not arrived, and the others go on waiting.
  bool arriveAndWait();

  /// Leaves the group, for this round and all later ones. Throws `std::logic_error` if it is empty.
  void leave();

 private:
  void completeRound(detail::Wakeups& wakeups) noexcept WEFT_REQUIRES(lock_);

  detail::AdaptiveLock lock_;
  std::ptrdiff_t parties_ WEFT_GUARDED_BY(lock_);
  std::ptrdiff_t arrived_ WEFT_GUARDED_BY(lock_) = 0;
  detail::WaitQueue waiters_ WEFT_GUARDED_BY(lock_);
  std::size_t round_ WEFT_GUARDED_BY(lock_) = 0;
};

}  // namespace weft
