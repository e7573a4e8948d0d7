#pragma once

#include <cstddef>
#include <string_view>
#include <weft/executor_service.hpp>

namespace weft {

namespace detail {
enum class Rhythm : bool { fixedRate, fixedDelay };
}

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

 private:
  detail::CompletionRef schedule_;
};

/// Runs tasks later or periodically, each run on a new virtual thread. It owns no OS thread.
/// Scheduling throws `Rejected` once it is shut down.
///
/// Runs of one periodic task never overlap. A run that throws is reported to the error handler, and
/// the schedule goes on. A period of zero or less throws `std::invalid_argument`.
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

  /// Runs at `first`, `first + period` and so on, without drift. After a stall or an overrun it
  /// makes one late run and skips the rest.
  template <detail::Callable Fn>
  PeriodicTask scheduleAtFixedRate(Fn&& fn, Deadline first, Duration period) & {
    return acceptPeriodic(detail::recipeFor<void>(std::forward<Fn>(fn)), first, period,
                          detail::Rhythm::fixedRate);
  }

  /// Runs at `first`, and then `delay` after the end of each run.
  template <detail::Callable Fn>
  PeriodicTask scheduleWithFixedDelay(Fn&& fn, Deadline first, Duration delay) & {
    return acceptPeriodic(detail::recipeFor<void>(std::forward<Fn>(fn)), first, delay,
                          detail::Rhythm::fixedDelay);
  }

 private:
  detail::ResultRef acceptOnce(const detail::Recipe& recipe, Deadline when);
  PeriodicTask acceptPeriodic(const detail::Recipe& recipe, Deadline first, Duration period,
                              detail::Rhythm rhythm);
};

/// At most `maxRunning` tasks run at once, on threads named `name-1`, `name-2` and so on. Throws
/// `std::invalid_argument` if that is less than one.
[[nodiscard]] inline ScheduledExecutor newScheduledThreadPool(std::ptrdiff_t maxRunning,
                                                              std::string_view name = "scheduler") {
  return {maxRunning, name};
}

}  // namespace weft
