#pragma once

#include <bitset>
#include <chrono>
#include <string>
#include <string_view>
#include <weft/detail/export.hpp>

namespace weft {

/// The times that a crontab(5) expression matches.
class WEFT_API Cron {
 public:
  enum class Zone : bool {
    local,  ///< The process's, from `TZ` or `/etc/localtime`.
    utc,
  };

  /// Takes `minute hour day-of-month month day-of-week`, or a name such as `@daily`. A bad
  /// expression, or one that never matches, throws `std::invalid_argument` naming the field.
  explicit Cron(std::string_view expression, Zone zone = Zone::local);

  /// Returns the first match that is later than `after`, or `time_point::max()` if the clock ends
  /// first. A fixed time that daylight saving skips is due when the gap ends, and one that it
  /// repeats is due the first time only.
  [[nodiscard]] std::chrono::system_clock::time_point next(
      std::chrono::system_clock::time_point after) const;

  /// Whether it names its minutes and hours. If either is a wildcard, it matches whatever the clock
  /// reads, also when that repeats.
  [[nodiscard]] bool hasFixedTimes() const noexcept { return fixedTimes_; }

  /// The expression, with single spaces between its fields.
  [[nodiscard]] const std::string& expression() const noexcept { return expression_; }

 private:
  using Values = std::bitset<64>;

  [[nodiscard]] bool matchesDay(std::chrono::local_days day) const noexcept;
  [[nodiscard]] std::chrono::local_seconds firstMatchFrom(
      std::chrono::local_seconds earliest) const noexcept;

  std::string expression_;
  Zone zone_;
  Values minutes_;
  Values hours_;
  Values days_;
  Values months_;
  Values weekdays_;
  bool eitherDayField_ = false;
  bool fixedTimes_ = false;
};

}  // namespace weft
