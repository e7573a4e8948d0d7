// Only the first caller in line sleeps for a token, so one that gives up leaves no gap behind it.
// A token that is gained while somebody waits is that caller's, and does not count against the
// burst. The rate therefore holds even when it is faster than timers can wake a thread.

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <weft/rate_limiter.hpp>
#include <weft/this_thread.hpp>

#include "sched/src/base/adaptive_lock.hpp"
#include "sched/src/fiber/parker.hpp"

namespace weft {

using namespace detail;

// The place of a caller that `waiting_` counts.
class RateLimiter::Place {
 public:
  explicit Place(RateLimiter& limiter) noexcept : limiter_(limiter) {}
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;

  ~Place() {
    {
      const LockGuard held(limiter_.lock_);
      limiter_.refill();
      if (served_) limiter_.credit_ -= limiter_.perToken_;
      --limiter_.waiting_;
    }
    if (first_) limiter_.firstInLine_.release();
  }

  bool awaitToken(Deadline deadline) {
    first_ = limiter_.firstInLine_.tryAcquireFor(deadline);
    if (!first_) return false;
    const Deadline due = nextToken();
    const bool inTime = due.passed() || due.when() <= deadline.when();
    if (!due.passed()) this_thread::sleepUntil(inTime ? due : deadline);
    served_ = inTime;
    return served_;
  }

 private:
  [[nodiscard]] Deadline nextToken() const {
    const LockGuard held(limiter_.lock_);
    return Deadline::after(limiter_.refilledAt_, limiter_.perToken_ - limiter_.credit_);
  }

  RateLimiter& limiter_;
  bool first_ = false;
  bool served_ = false;
};

RateLimiter::RateLimiter(double perSecond, std::ptrdiff_t burst)
    : perToken_(Credit(std::chrono::seconds(1)) / perSecond),
      burst_(static_cast<double>(burst)),
      credit_(perToken_ * burst_) {
  if (burst < 1) throw std::invalid_argument("weft: a RateLimiter's burst must be at least 1");
  if (perSecond <= 0 || !std::isfinite(perSecond) || !std::isfinite(credit_.count()))
    throw std::invalid_argument("weft: a RateLimiter's rate must be finite and more than zero");
}

void RateLimiter::refill() noexcept {
  const Clock::time_point now = Clock::now();
  const Credit capacity = perToken_ * (burst_ + static_cast<double>(waiting_));
  credit_ = std::min(credit_ + (now - std::exchange(refilledAt_, now)), capacity);
}

bool RateLimiter::takeSpareToken() noexcept {
  refill();
  // Rounding must not cost a full bucket its last token.
  constexpr double roundingError = 1e-6;
  if (credit_ / perToken_ + roundingError < static_cast<double>(waiting_ + 1)) return false;
  credit_ -= perToken_;
  return true;
}

bool RateLimiter::tryAcquire() noexcept {
  const LockGuard held(lock_);
  return takeSpareToken();
}

void RateLimiter::acquire(Deadline deadline) {
  Parker::enterWait();
  {
    const LockGuard held(lock_);
    if (takeSpareToken()) return;
    ++waiting_;
  }
  if (!Place(*this).awaitToken(deadline)) throw TimedOut();
}

}  // namespace weft
