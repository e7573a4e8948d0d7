#pragma once

#include <memory>
#include <optional>
#include <string>
#include <weft/scheduled_executor.hpp>

#include "executor_task.hpp"

namespace weft::detail {

/// When a periodic task's next run is due. A beat is such a time before its jitter is added.
///
/// Copying one allocates nothing. The calls that change it may read the time zone's file, so the
/// caller must not hold an `AdaptiveLock` for those.
class Timetable {
 public:
  /// Throws `std::invalid_argument` for a bad period or jitter.
  Timetable(Rhythm rhythm, Deadline first, Duration period, const PeriodicOptions& options);
  Timetable(const Cron& cron, const PeriodicOptions& options);

  [[nodiscard]] Rhythm rhythm() const noexcept { return rhythm_; }
  /// The least time from one beat to the next.
  [[nodiscard]] std::chrono::nanoseconds period() const noexcept { return period_; }
  [[nodiscard]] StartTime start() const noexcept;
  /// The same time by the wall clock. Empty if it never comes.
  [[nodiscard]] std::optional<WallTime> wallStart() const noexcept;
  /// Negative once the run is overdue.
  [[nodiscard]] std::chrono::nanoseconds timeLeft() const noexcept;
  [[nodiscard]] std::string inWords() const;

  /// Call it when a run begins for the beat. Returns the number of beats that it skips.
  std::uint64_t takeBeat() noexcept;
  /// Call it when a run has ended.
  void restartDelay() noexcept;
  /// Plans again if the wall clock has been set back to before the time at which it last planned.
  void followWallClock() noexcept;

 private:
  void setBeat(Deadline beat) noexcept;
  void setCronBeat(WallTime beat) noexcept;
  void planFrom(WallTime now) noexcept;
  [[nodiscard]] std::chrono::nanoseconds drawJitter() const noexcept;
  [[nodiscard]] std::chrono::nanoseconds maxCorrection() const noexcept;
  std::uint64_t takeCronBeat() noexcept;

  Rhythm rhythm_;
  std::chrono::nanoseconds period_;
  std::chrono::nanoseconds maxJitter_;
  MissedRuns missedRuns_;

  // For a period.
  Clock::time_point beat_;
  Deadline due_;

  // For a cron expression.
  std::shared_ptr<const Cron> cron_;
  WallTime cronBeat_;
  WallStart cronDue_;
  WallTime lastCronBeat_;  // The last that has had its run, or been skipped.
};

}  // namespace weft::detail
