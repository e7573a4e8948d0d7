#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include <weft/cron.hpp>
#include <weft/executor_service.hpp>
#include <weft/job_info.hpp>

namespace weft {

namespace detail {
enum class Rhythm : bool { fixedRate, fixedDelay };
}

enum class OnError : bool { keepGoing, stop };

enum class MissedRuns : bool {
  skip,    ///< One late run, and then back on the beat.
  makeUp,  ///< One run for each missed beat, back to back.
};

struct PeriodicOptions {
  /// A run that throws is reported to the error handler either way.
  OnError onError = OnError::keepGoing;
  /// For a fixed rate or a cron expression, after a stall, an overrun or a jump of the wall clock.
  MissedRuns missedRuns = MissedRuns::skip;
  /// Each run starts later by a random time up to this. A fixed rate does not drift by it, and
  /// needs it shorter than the period.
  Duration jitter{};
  /// The name of its runs' threads, and its name in errors, dumps and metrics.
  std::string name{};
  /// A run that lasts this long is cancelled, and fails with `TimedOut`. Zero throws.
  Quota runTimeout{};
};

/// A handle to a periodic task. It may be copied, and dropped while the task goes on.
class WEFT_API PeriodicTask {
 public:
  /// Has no task: `cancel` and `finish` do nothing, and the other calls throw `std::logic_error`.
  PeriodicTask() noexcept = default;
  explicit PeriodicTask(detail::CompletionRef schedule) noexcept : schedule_(std::move(schedule)) {}

  /// Makes no more runs, and cancels one in progress. It does not wait.
  void cancel() const noexcept { schedule_.cancel(); }

  /// Makes no more runs, and lets one in progress end. It does not wait.
  void finish() const noexcept;

  // These do not wait, and return false if the task makes no more runs.

  /// Makes one more run as soon as it can, which is after one in progress. Requests that come
  /// before it starts count as one. A fixed rate and a cron expression keep their times.
  bool runNow() const;
  /// The next run is one period from now. A fixed delay stays one, and any other becomes a fixed
  /// rate. Throws `std::invalid_argument` as scheduling does.
  bool reschedule(Duration period) const;
  bool reschedule(const Cron& cron) const;

  /// When the next run is due, by `Clock::wallNow`. That is in the past if the run is late. Empty
  /// if there will be none, and during a run with a fixed delay.
  [[nodiscard]] std::optional<std::chrono::system_clock::time_point> nextRun() const;

  /// Parks until the last run has ended and the callable has been destroyed. Throws `Cancelled`.
  void wait() const { static_cast<void>(waitFor({})); }
  /// The same, but false when the time is up.
  bool waitFor(Deadline deadline) const { return schedule_.waitFor(deadline); }

  [[nodiscard]] PeriodicStats stats() const;

 private:
  detail::CompletionRef schedule_;
};

/// Runs tasks later or periodically, each run on a new virtual thread. It owns no OS thread.
/// Scheduling throws `Rejected` once it is shut down.
///
/// Runs of one periodic task never overlap. A period of zero or less throws
/// `std::invalid_argument`.
class WEFT_API ScheduledExecutor : public ExecutorService {
 public:
  ScheduledExecutor(std::ptrdiff_t maxRunning, std::string_view name);

  /// Never early. Tasks that are due together start in the order of their submission. Cancelling
  /// one before its start destroys its callable at once.
  template <detail::Callable Fn>
  Future<detail::ResultOf<Fn>> schedule(Fn&& fn, Deadline when) & {
    using T = detail::ResultOf<Fn>;
    return Future<T>(acceptOnce(detail::recipeFor<T>(std::forward<Fn>(fn)), when));
  }

  /// Runs when the wall clock reads `when`, also if it is set or the machine is suspended
  /// meanwhile.
  template <detail::Callable Fn, class Unit>
  Future<detail::ResultOf<Fn>> schedule(
      Fn&& fn, std::chrono::time_point<std::chrono::system_clock, Unit> when) & {
    using T = detail::ResultOf<Fn>;
    return Future<T>(
        acceptAtWallTime(detail::recipeFor<T>(std::forward<Fn>(fn)), when.time_since_epoch()));
  }

  /// Runs at each time of the wall clock that `cron` matches.
  template <detail::Callable Fn>
  PeriodicTask scheduleCron(Fn&& fn, const Cron& cron, const PeriodicOptions& options = {}) & {
    return acceptCron(detail::recipeFor<void>(std::forward<Fn>(fn)), cron, options);
  }

  /// Runs at `first`, `first + period` and so on, without drift.
  template <detail::Callable Fn>
  PeriodicTask scheduleAtFixedRate(Fn&& fn, Deadline first, Duration period,
                                   const PeriodicOptions& options = {}) & {
    return acceptPeriodic(detail::recipeFor<void>(std::forward<Fn>(fn)), first, period,
                          detail::Rhythm::fixedRate, options);
  }

  /// Runs at `first`, and then `delay` after the end of each run.
  template <detail::Callable Fn>
  PeriodicTask scheduleWithFixedDelay(Fn&& fn, Deadline first, Duration delay,
                                      const PeriodicOptions& options = {}) & {
    return acceptPeriodic(detail::recipeFor<void>(std::forward<Fn>(fn)), first, delay,
                          detail::Rhythm::fixedDelay, options);
  }

  /// Its periodic tasks that have not ended, sorted by name.
  [[nodiscard]] std::vector<JobInfo> jobs() const;

 private:
  detail::ResultRef acceptOnce(const detail::Recipe& recipe, Deadline when);
  detail::ResultRef acceptAtWallTime(const detail::Recipe& recipe, Duration sinceEpoch);
  PeriodicTask acceptCron(const detail::Recipe& recipe, const Cron& cron,
                          const PeriodicOptions& options);
  PeriodicTask acceptPeriodic(const detail::Recipe& recipe, Deadline first, Duration period,
                              detail::Rhythm rhythm, const PeriodicOptions& options);
};

/// At most `maxRunning` tasks run at once, on threads named `name-1`, `name-2` and so on. Throws
/// `std::invalid_argument` if that is less than one.
[[nodiscard]] inline ScheduledExecutor newScheduledThreadPool(std::ptrdiff_t maxRunning,
                                                              std::string_view name = "scheduler") {
  return {maxRunning, name};
}

}  // namespace weft
