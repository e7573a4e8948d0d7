#include "clock_source.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <weft/deadline.hpp>

namespace weft {
namespace {

using std::chrono::nanoseconds;

constexpr nanoseconds notFrozen{-1};

// Written by the thread that controls the frozen clock, and read by all.
constinit std::atomic<nanoseconds> frozenAt{notFrozen};
constinit std::atomic<nanoseconds> aheadOfRealTime{nanoseconds(0)};
constinit std::atomic<nanoseconds> wallAheadOfFrozen{nanoseconds(0)};

nanoseconds realNow() noexcept { return detail::RealClock::now().time_since_epoch(); }

nanoseconds shifted(nanoseconds time, nanoseconds by) noexcept {
  nanoseconds::rep sum = 0;
  const bool never =
      time == nanoseconds::max() || __builtin_add_overflow(time.count(), by.count(), &sum);
  return never ? nanoseconds::max() : nanoseconds(std::max<nanoseconds::rep>(sum, 0));
}

}  // namespace

[[gnu::noinline]] Clock::time_point Clock::now() noexcept {
  const nanoseconds frozen = frozenAt.load();
  return time_point(frozen == notFrozen ? shifted(realNow(), aheadOfRealTime.load()) : frozen);
}

detail::WallTime Clock::wallNow() noexcept {
  const nanoseconds frozen = frozenAt.load();
  if (frozen == notFrozen) return std::chrono::system_clock::now();
  return detail::WallTime(shifted(frozen, wallAheadOfFrozen.load()));
}

Deadline Deadline::fromSteady(Duration sinceEpoch) noexcept {
  const nanoseconds frozen = frozenAt.load();
  const nanoseconds ahead = frozen == notFrozen ? aheadOfRealTime.load() : frozen - realNow();
  return Clock::time_point(shifted(sinceEpoch.nanoseconds(), ahead));
}

nanoseconds detail::saturate(long double length) {
  if (std::isnan(length)) throw std::invalid_argument("weft: a duration or deadline is NaN");
  if (length <= 0) return nanoseconds(0);
  if (length >= static_cast<long double>(nanoseconds::max().count())) return nanoseconds::max();
  return nanoseconds(static_cast<nanoseconds::rep>(std::ceil(length)));
}

namespace detail::clock_source {

bool frozen() noexcept { return frozenAt.load() != notFrozen; }

void freeze() noexcept {
  const nanoseconds now = Clock::now().time_since_epoch();
  wallAheadOfFrozen.store(Clock::wallNow().time_since_epoch() - now);
  frozenAt.store(now);
}

void setWallTime(WallTime time) noexcept {
  wallAheadOfFrozen.store(time.time_since_epoch() - frozenAt.load());
}

void advanceTo(Clock::time_point time) noexcept {
  frozenAt.store(std::max(frozenAt.load(), time.time_since_epoch()));
}

void thaw() noexcept {
  aheadOfRealTime.store(frozenAt.load() - realNow());
  frozenAt.store(notFrozen);
}

RealTime toRealTime(Clock::time_point time) noexcept {
  if (frozen()) return RealTime::max();
  return RealTime(shifted(time.time_since_epoch(), -aheadOfRealTime.load()));
}

}  // namespace detail::clock_source
}  // namespace weft
