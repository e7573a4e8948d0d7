#pragma once

#include <memory>
#include <weft/scheduled_executor.hpp>

#include "executor_core.hpp"

namespace weft::detail {

/// A periodic task: a chain of delayed tasks that share one callable. Each schedules the next when
/// it has ended, so runs cannot overlap, and the delay scheduler's thread allocates nothing.
class PeriodicSchedule final : public Completion {
 public:
  PeriodicSchedule(std::shared_ptr<ExecutorCore> executor, Duration period, Rhythm rhythm) noexcept
      : Completion(HasReader::no),
        executor_(std::move(executor)),
        period_(period),
        rhythm_(rhythm) {}

  /// False if the schedule has been cancelled or the executor shut down.
  bool scheduleRun(Deadline when);

  void requestCancel(CancelReason reason) noexcept override;

 private:
  class Run;

  [[nodiscard]] std::string_view origin() const noexcept override { return executor_->name(); }
  [[nodiscard]] bool needsCaller() noexcept override;
  [[nodiscard]] CompletionRef currentRun() noexcept;
  [[nodiscard]] Deadline nextStart() const noexcept;
  void runEnded() noexcept;

  std::shared_ptr<ExecutorCore> executor_;
  Duration period_;
  Rhythm rhythm_;
  // These two pass from run to run.
  Clock::time_point due_;
  std::optional<Clock::time_point> started_;

  ShortLock lock_;
  bool cancelled_ = false;
  Completion* run_ = nullptr;  // Waiting or in progress.
};

}  // namespace weft::detail
