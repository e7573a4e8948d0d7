#pragma once

#include <cstddef>
#include <string_view>
#include <weft/executor_service.hpp>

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
  /// For a fixed rate, after a stall or an overrun.
  MissedRuns missedRuns = MissedRuns::skip;
  /// Each run starts later by a random time up to this. A fixed rate does not drift by it, and
  /// needs it shorter than the period.
  Duration jitter{};
};

struct PeriodicStats {
  std::uint64_t runs = 0;  ///< Those that have ended, the failures among them.
  std::uint64_t failures = 0;
  std::uint64_t skipped = 0;
  std::exception_ptr lastError;  ///< A later success does not clear it.
};

/// A handle to a periodic task. It may be copied, and dropped while the task goes on.
class WEFT_API PeriodicTask {
 public:
  /// Has no task: `cancel` does nothing, and the waits throw `std::logic_error`.
  PeriodicTask() noexcept = default;
  explicit PeriodicTask(detail::CompletionRef schedule) noexcept : schedule_(std::move(schedule)) {}

  /// Makes no more runs, and cancels one in progress. It does not wait.
  void cancel() const noexcept { schedule_.cancel(); }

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

 private:
  detail::ResultRef acceptOnce(const detail::Recipe& recipe, Deadline when);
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
