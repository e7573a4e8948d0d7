#pragma once

#include <chrono>
#include <weft/clock.hpp>

namespace weft::detail {

/// Tells when a lock's waiter has been overtaken by newcomers for too long. A waiter that wakes and
/// finds the lock taken again has lost once. Counting losses as well as time bounds the wait also
/// while the clock stands still.
class Starvation {
 public:
  static constexpr std::chrono::milliseconds maxWait{1};

  void noteLoss() noexcept {
    ++losses_;
    overdue_ = Clock::now() - arrived_ >= maxWait;
  }

  [[nodiscard]] int losses() const noexcept { return losses_; }
  [[nodiscard]] bool starving() const noexcept { return overdue_ || losses_ >= maxLosses; }

 private:
  static constexpr int maxLosses = 8;

  Clock::time_point arrived_ = Clock::now();
  int losses_ = 0;
  bool overdue_ = false;
};

}  // namespace weft::detail
