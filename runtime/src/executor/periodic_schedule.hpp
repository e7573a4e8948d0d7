#pragma once

#include <memory>
#include <weft/scheduled_executor.hpp>

#include "executor_core.hpp"

namespace weft::detail {

/// A periodic task: a chain of delayed tasks that share one callable. Each schedules the next when
/// it has ended, so runs cannot overlap, and the delay scheduler's thread allocates nothing.
class PeriodicSchedule final : public Completion {
 public:
  PeriodicSchedule(std::shared_ptr<ExecutorCore> executor, Duration period, Rhythm rhythm,
                   const PeriodicOptions& options) noexcept;

  /// False if the schedule has been cancelled or the executor shut down.
  bool scheduleRun(Deadline beat);

  void requestCancel(CancelReason reason) noexcept override;
  [[nodiscard]] PeriodicStats stats() noexcept;
  [[nodiscard]] std::string_view origin() const noexcept override { return executor_->name(); }

 private:
  class Run;

  [[nodiscard]] bool needsCaller() noexcept override;
  [[nodiscard]] CompletionRef currentRun() noexcept;
  [[nodiscard]] Deadline nextBeat() noexcept;
  [[nodiscard]] Duration nextJitter() const noexcept;
  void countRun(std::exception_ptr error) noexcept;
  void runEnded() noexcept;
  void stopScheduling() noexcept;

  std::shared_ptr<ExecutorCore> executor_;
  Duration period_;
  Rhythm rhythm_;
  PeriodicOptions options_;
  // These pass from run to run.
  Inheritance inheritance_ = Inheritance::current();

  Clock::time_point beat_;
  std::optional<Clock::time_point> started_;

  AdaptiveLock lock_;
  bool stopped_ WEFT_GUARDED_BY(lock_) = false;
  Completion* run_ WEFT_GUARDED_BY(lock_) = nullptr;  // Waiting or in progress.
  PeriodicStats stats_ WEFT_GUARDED_BY(lock_);
};

}  // namespace weft::detail
