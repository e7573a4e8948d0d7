#pragma once

#include <chrono>
#include <weft/detail/export.hpp>

namespace weft {

/// The clock behind every sleep, timeout and schedule. It reads as `std::chrono::steady_clock`
/// does, unless a test has replaced it.
struct WEFT_API Clock {
  using duration = std::chrono::nanoseconds;
  using rep = duration::rep;
  using period = duration::period;
  using time_point = std::chrono::time_point<Clock>;
  static constexpr bool is_steady = true;

  static time_point now() noexcept;

  /// The time that wall-clock schedules follow. It is `std::chrono::system_clock`'s, unless the
  /// test clock is running.
  static std::chrono::system_clock::time_point wallNow() noexcept;
};

}  // namespace weft
