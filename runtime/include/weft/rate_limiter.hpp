#pragma once

#include <chrono>
#include <cstddef>
#include <weft/deadline.hpp>
#include <weft/semaphore.hpp>
#include <weft/with_timeout.hpp>

namespace weft {

/// A token bucket. Callers are served first come, first served. It has no thread, and no timer
/// unless somebody waits.
class WEFT_API RateLimiter {
 public:
  /// The bucket starts full, with `burst` tokens, and gains `perSecond` of them a second. Throws
  /// `std::invalid_argument` unless the rate is finite and above zero, and `burst` is at least 1.
  RateLimiter(double perSecond, std::ptrdiff_t burst);

  /// Parks until it has a token. Throws `TimedOut` at the deadline, and `Cancelled`; it has then
  /// taken none.
  void acquire(Deadline deadline = {});
  /// Takes a token if there is one that no waiting caller needs. It never parks.
  [[nodiscard]] bool tryAcquire() noexcept;

 private:
  // Tokens are counted as the time that it takes to gain them, so that round rates are exact.
  using Credit = std::chrono::duration<double, std::nano>;
  class Place;

  void refill() noexcept WEFT_REQUIRES(lock_);
  [[nodiscard]] bool takeSpareToken() noexcept WEFT_REQUIRES(lock_);

  Credit perToken_;
  double burst_;
  Semaphore firstInLine_{1};
  detail::AdaptiveLock lock_;
  Credit credit_ WEFT_GUARDED_BY(lock_);
  Clock::time_point refilledAt_ WEFT_GUARDED_BY(lock_) = Clock::now();
  std::size_t waiting_ WEFT_GUARDED_BY(lock_) = 0;
};

}  // namespace weft
