#pragma once

#include <chrono>
#include <weft/clock.hpp>
#include <weft/duration.hpp>

namespace weft {

/// When a wait gives up: a duration counted from the conversion, a steady time point, or `{}` for
/// never. Durations saturate as `Duration` says.
class WEFT_API Deadline {
 public:
  constexpr Deadline() noexcept = default;

  Deadline(Duration timeout) noexcept : Deadline(after(Clock::now(), timeout)) {}

  template <class Rep, class Period>
  Deadline(std::chrono::duration<Rep, Period> timeout) : Deadline(Duration(timeout)) {}

  template <class Unit>
  constexpr Deadline(std::chrono::time_point<Clock, Unit> when)
      : when_(Duration(when.time_since_epoch()).nanoseconds()) {}

  template <class Unit>
  Deadline(std::chrono::time_point<std::chrono::steady_clock, Unit> when)
      : Deadline(fromSteady(when.time_since_epoch())) {}

  /// `start + length`, or never if that is past the end of the clock.
  static constexpr Deadline after(Clock::time_point start, Duration length) noexcept {
    const bool fits = length.nanoseconds() < Clock::time_point::max() - start;
    Deadline sum;
    if (fits) sum.when_ = start + length.nanoseconds();
    return sum;
  }

  [[nodiscard]] constexpr Clock::time_point when() const noexcept { return when_; }
  [[nodiscard]] constexpr bool never() const noexcept { return when_ == Clock::time_point::max(); }
  [[nodiscard]] bool passed() const noexcept { return !never() && when_ <= Clock::now(); }

 private:
  static Deadline fromSteady(Duration sinceEpoch) noexcept;

  Clock::time_point when_ = Clock::time_point::max();
};

}  // namespace weft
