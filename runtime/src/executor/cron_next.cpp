// Finds a cron expression's next match.
//
// The fields are matched against local time, which is UTC plus an offset that changes now and then.
// Between two changes that is plain arithmetic, so the search goes from one change to the next.
// `mktime` would not do: it guesses at the local times that a change skips or repeats.

#include <algorithm>
#include <ctime>
#include <optional>
#include <weft/cron.hpp>

namespace weft {
namespace {

using std::chrono::local_days;
using std::chrono::local_seconds;
using std::chrono::sys_seconds;

// No zone changes its offset and changes it back within this time.
constexpr std::chrono::hours minTimeBetweenChanges{24};

class ZoneRules {
 public:
  explicit ZoneRules(Cron::Zone zone) noexcept : utc_(zone == Cron::Zone::utc) {
    if (!utc_) tzset();  // `localtime_r` does not notice a new zone.
  }

  [[nodiscard]] std::chrono::seconds offsetAt(sys_seconds time) const noexcept {
    const std::time_t count = time.time_since_epoch().count();
    std::tm local{};
    return std::chrono::seconds(!utc_ && localtime_r(&count, &local) ? local.tm_gmtoff : 0);
  }

  /// Returns the first second in (from, to] that has another offset than `from` has.
  [[nodiscard]] std::optional<sys_seconds> firstChange(sys_seconds from,
                                                       sys_seconds to) const noexcept {
    const std::chrono::seconds offset = offsetAt(from);
    sys_seconds changed = from;
    do {
      if (changed >= to) return std::nullopt;
      from = changed;
      changed = std::min<sys_seconds>(to, from + minTimeBetweenChanges);
    } while (offsetAt(changed) == offset);
    while (changed - from > std::chrono::seconds(1)) {
      const sys_seconds middle = from + (changed - from) / 2;
      if (offsetAt(middle) == offset) {
        from = middle;
      } else {
        changed = middle;
      }
    }
    return changed;
  }

  [[nodiscard]] local_seconds toLocal(sys_seconds time) const noexcept {
    return local_seconds(time.time_since_epoch() + offsetAt(time));
  }

  /// Returns what the clock would read one second after `time` if its offset stayed.
  [[nodiscard]] local_seconds localAfter(sys_seconds time) const noexcept {
    return toLocal(time) + std::chrono::seconds(1);
  }

 private:
  bool utc_;
};

}  // namespace

bool Cron::matchesDay(local_days day) const noexcept {
  const std::chrono::year_month_day date(day);
  const bool byDate = days_[static_cast<unsigned>(date.day())];
  const bool byWeekday = weekdays_[std::chrono::weekday(day).c_encoding()];
  return months_[static_cast<unsigned>(date.month())] &&
         (eitherDayField_ ? byDate || byWeekday : byDate && byWeekday);
}

// It ends, since some date matches, and each date falls on each weekday within 40 years.
local_seconds Cron::firstMatchFrom(local_seconds earliest) const noexcept {
  using std::chrono::hours;
  using std::chrono::minutes;
  for (auto time = std::chrono::ceil<minutes>(earliest);;) {
    const local_days day = std::chrono::floor<std::chrono::days>(time);
    const auto hour = std::chrono::floor<hours>(time);
    if (!matchesDay(day)) {
      time = day + std::chrono::days(1);
    } else if (!hours_[static_cast<std::size_t>((hour - day).count())]) {
      time = hour + hours(1);
    } else if (!minutes_[static_cast<std::size_t>((time - hour).count())]) {
      time += minutes(1);
    } else {
      return time;
    }
  }
}

std::chrono::system_clock::time_point Cron::next(
    std::chrono::system_clock::time_point after) const {
  using namespace std::chrono_literals;
  constexpr auto never = std::chrono::system_clock::time_point::max();
  constexpr sys_seconds endOfClock = std::chrono::floor<std::chrono::seconds>(never);
  const ZoneRules zone(zone_);
  // The first second of the clock cannot be rounded down.
  sys_seconds from =
      std::chrono::floor<std::chrono::seconds>(std::max(after, decltype(after)::min() + 1s));
  local_seconds earliest = zone.localAfter(from);
  if (const auto change =
          fixedTimes_ ? zone.firstChange(from - minTimeBetweenChanges, from) : std::nullopt)
    earliest = std::max(earliest, zone.localAfter(*change - 1s));

  for (;;) {
    const local_seconds match = firstMatchFrom(earliest);
    const sys_seconds due = from + (match - zone.toLocal(from));
    if (due > endOfClock) return never;
    const std::optional<sys_seconds> change = zone.firstChange(from, due);
    if (!change) return due;
    from = *change;
    if (!fixedTimes_) {
      earliest = zone.toLocal(from);
    } else if (match < zone.toLocal(from)) {
      return from;
    }
  }
}

}  // namespace weft
