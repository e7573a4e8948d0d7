#include "timetable.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "sched/src/base/random.hpp"

namespace weft::detail {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

// Skipped cron beats are found one by one, and a clock may be set forward by decades.
constexpr std::uint64_t maxCronBeatsCounted = 10'000;

WallTime wallTimeAfter(WallTime start, nanoseconds length) noexcept {
  return length < WallTime::max() - start ? start + length : WallTime::max();
}

std::string periodInWords(nanoseconds period) {
  constexpr std::array<std::pair<nanoseconds, const char*>, 5> units{
      {{1h, " h"}, {1min, " min"}, {1s, " s"}, {1ms, " ms"}, {1us, " us"}}};
  for (const auto& [unit, name] : units) {
    if (period % unit == 0ns) return std::to_string(period / unit) + name;
  }
  return std::to_string(period.count()) + " ns";
}

}  // namespace

Timetable::Timetable(Rhythm rhythm, Deadline first, Duration period, const PeriodicOptions& options)
    : rhythm_(rhythm),
      period_(period.nanoseconds()),
      maxJitter_(options.jitter.nanoseconds()),
      missedRuns_(options.missedRuns) {
  if (period_ == 0ns)
    throw std::invalid_argument("weft: a periodic task's period must be more than zero");
  if (rhythm == Rhythm::fixedRate && maxJitter_ >= period_) {
    throw std::invalid_argument(
        "weft: at a fixed rate, the jitter must be shorter than the period");
  }
  setBeat(first);
}

Timetable::Timetable(const Cron& cron, const PeriodicOptions& options)
    : rhythm_(Rhythm::fixedRate),
      period_(1min),
      maxJitter_(options.jitter.nanoseconds()),
      missedRuns_(options.missedRuns),
      cron_(std::make_shared<const Cron>(cron)) {
  planFrom(Clock::wallNow());
}

nanoseconds Timetable::drawJitter() const noexcept {
  if (maxJitter_ == 0ns) return 0ns;
  return nanoseconds(randomBits() % (static_cast<std::uint64_t>(maxJitter_.count()) + 1));
}

void Timetable::setBeat(Deadline beat) noexcept {
  beat_ = beat.when();
  due_ = Deadline::after(beat_, drawJitter());
}

void Timetable::setCronBeat(WallTime beat) noexcept {
  cronBeat_ = beat;
  cronDue_.due = wallTimeAfter(beat, drawJitter());
}

// A clock that is set back by less than this has only been corrected, and the beats that it passes
// again have had their runs. The three hours are cron(8)'s.
nanoseconds Timetable::maxCorrection() const noexcept {
  return cron_->hasFixedTimes() ? nanoseconds(3h) : nanoseconds(1min);
}

void Timetable::planFrom(WallTime now) noexcept {
  const bool corrected = now < lastCronBeat_ && now >= lastCronBeat_ - maxCorrection();
  setCronBeat(cron_->next(corrected ? lastCronBeat_ : now));
  cronDue_.validFrom = now;
}

void Timetable::followWallClock() noexcept {
  if (!cron_) return;
  if (const WallTime now = Clock::wallNow(); now < cronDue_.validFrom) planFrom(now);
}

std::uint64_t Timetable::takeCronBeat() noexcept {
  const WallTime now = Clock::wallNow();
  std::uint64_t skipped = 0;
  lastCronBeat_ = cronBeat_;
  WallTime next = cron_->next(cronBeat_);
  while (missedRuns_ == MissedRuns::skip && next <= now) {
    lastCronBeat_ = ++skipped < maxCronBeatsCounted ? next : now;
    next = cron_->next(lastCronBeat_);
  }
  setCronBeat(next);
  cronDue_.validFrom = lastCronBeat_ - maxCorrection();
  return skipped;
}

std::uint64_t Timetable::takeBeat() noexcept {
  if (cron_) return takeCronBeat();
  if (rhythm_ == Rhythm::fixedDelay) return 0;
  // The first beat after this run began. If that has passed when it ends, the next run is late.
  const auto missed = missedRuns_ == MissedRuns::makeUp ? 0 : (Clock::now() - beat_) / period_;
  setBeat(Deadline::after(beat_ + missed * period_, period_));
  return static_cast<std::uint64_t>(missed);
}

void Timetable::restartDelay() noexcept {
  if (rhythm_ == Rhythm::fixedDelay) setBeat(period_);
}

StartTime Timetable::start() const noexcept {
  return cron_ ? StartTime(cronDue_) : StartTime(due_);
}

nanoseconds Timetable::timeLeft() const noexcept {
  return cron_ ? cronDue_.due - Clock::wallNow() : due_.when() - Clock::now();
}

std::optional<WallTime> Timetable::wallStart() const noexcept {
  if (!cron_ && due_.never()) return std::nullopt;
  const WallTime start = cron_ ? cronDue_.due : wallTimeAfter(Clock::wallNow(), timeLeft());
  return start == WallTime::max() ? std::nullopt : std::optional(start);
}

std::string Timetable::inWords() const {
  if (cron_) return cron_->expression();
  return rhythm_ == Rhythm::fixedRate ? "every " + periodInWords(period_)
                                      : periodInWords(period_) + " after each run";
}

}  // namespace weft::detail
