#pragma once

#include <ctime>
#include <optional>
#include <weft/deadline.hpp>

#include "sched/internal/hooks_api.hpp"

namespace weft::hooks {

inline bool isFraction(const timespec& time) noexcept {
  return time.tv_nsec >= 0 && time.tv_nsec < 1'000'000'000;
}

/// Whether the kernel would take it as a length of time.
inline bool isLength(const timespec& time) noexcept { return time.tv_sec >= 0 && isFraction(time); }

/// The deadline that is so far from now, or never for null.
Deadline deadlineIn(const timespec* length) noexcept;

timespec timeLeft(Deadline deadline) noexcept;

/// The end of a wait, as a reading of one of the kernel's clocks.
class ClockLimit {
 public:
  /// Never.
  ClockLimit() noexcept = default;
  ClockLimit(clockid_t clock, const timespec& at) noexcept : clock_(clock), at_(&at) {}

  [[nodiscard]] bool never() const noexcept { return !at_; }
  [[nodiscard]] clockid_t clock() const noexcept { return clock_; }
  [[nodiscard]] const timespec* at() const noexcept { return at_; }

  /// Whether the pthread calls take this clock.
  [[nodiscard]] bool hasValidClock() const noexcept {
    return clock_ == CLOCK_REALTIME || clock_ == CLOCK_MONOTONIC;
  }
  [[nodiscard]] bool valid() const noexcept {
    return never() || (hasValidClock() && isFraction(*at_));
  }

  /// When the clock will get there. Pass it straight to the call that parks, which then follows a
  /// wall clock that jumps.
  [[nodiscard]] detail::WallClockWait deadline() const noexcept;

  /// For a wait that has lasted until `deadline()`: false if the clock has been set back.
  [[nodiscard]] bool confirmExpiry() const noexcept;

 private:
  [[nodiscard]] timespec remaining() const noexcept;
  [[nodiscard]] std::optional<detail::WallTime> wallTime() const noexcept;

  clockid_t clock_ = CLOCK_MONOTONIC;
  const timespec* at_ = nullptr;
};

}  // namespace weft::hooks
