#pragma once

#include <memory>
#include <vector>
#include <weft/scheduled_executor.hpp>

#include "executor_core.hpp"
#include "timetable.hpp"

namespace weft::detail {

/// A periodic task: a chain of delayed tasks that share one callable. Each schedules the next when
/// it has ended, so runs cannot overlap, and the delay scheduler's thread allocates nothing.
///
/// Such a task decides when it starts whether there is a run to make. There is none if the job has
/// been finished or rescheduled since the task was due, or if the wall clock has been set back.
class PeriodicSchedule final : public Completion, public ListLinks<PeriodicSchedule> {
 public:
  PeriodicSchedule(std::shared_ptr<ExecutorCore> executor, Timetable timetable,
                   PeriodicOptions options) noexcept;

  /// Lists the job and schedules its first run. False if the executor has been shut down.
  bool open();

  void requestCancel(CancelReason reason) noexcept override;
  [[nodiscard]] std::string_view origin() const noexcept override {
    return options_.name.empty() ? executor_->name() : options_.name;
  }

  // For `PeriodicTask`, which describes them.
  void stopAfterPresentRun() noexcept;
  bool runNow() noexcept;
  bool reschedule(Duration period);
  bool reschedule(const Cron& cron);
  [[nodiscard]] PeriodicStats stats() noexcept;
  [[nodiscard]] std::optional<WallTime> nextRun() noexcept;
  [[nodiscard]] JobInfo describe();

  /// Returns the jobs of one executor, or with null of all, sorted by executor and name.
  [[nodiscard]] static std::vector<JobInfo> jobsOf(const ExecutorCore* executor);

  struct AllJobs {
    std::vector<JobInfo> living;
    std::vector<JobInfo> ended;  ///< The summed counts of those that have ended, for each name.
  };
  /// No job is in both lists, or in neither.
  [[nodiscard]] static AllJobs allJobs();

 private:
  class Run;

  static AllJobs collectJobs(const ExecutorCore* executor);
  void enlist();
  void delist() noexcept;

  [[nodiscard]] bool needsCaller() noexcept override;
  [[nodiscard]] CompletionRef currentRun() noexcept;
  // A shutdown sets `stopped_` only once the run in progress has ended.
  [[nodiscard]] bool makesMoreRuns() const noexcept WEFT_REQUIRES(lock_) {
    return !stopped_ && !executor_->isShutDown();
  }
  [[nodiscard]] StartTime nextStart() const noexcept WEFT_REQUIRES(lock_);
  [[nodiscard]] bool knowsNextBeat() const noexcept WEFT_REQUIRES(lock_);
  [[nodiscard]] std::optional<WallTime> nextWallStart() const noexcept WEFT_REQUIRES(lock_);
  [[nodiscard]] JobState stateOf(const JobInfo& job) const noexcept WEFT_REQUIRES(lock_);
  template <class Change>
  void amendTimetable(Change change) noexcept;
  bool replaceTimetable(Timetable timetable) noexcept;
  bool scheduleRun();
  bool beginRun() noexcept;
  void countRun(std::exception_ptr error) noexcept;
  void runEnded(bool ran) noexcept;
  void stopScheduling() noexcept;

  std::shared_ptr<ExecutorCore> executor_;
  PeriodicOptions options_;
  Inheritance inheritance_ = Inheritance::current();  // It passes from run to run.
  SharedName listedAs_;

  AdaptiveLock lock_;
  Timetable timetable_ WEFT_GUARDED_BY(lock_);
  std::uint64_t timesRescheduled_ WEFT_GUARDED_BY(lock_) = 0;
  bool stopped_ WEFT_GUARDED_BY(lock_) = false;
  DelayedTask* run_ WEFT_GUARDED_BY(lock_) = nullptr;  // Waiting or in progress.
  std::optional<Clock::time_point> runningSince_ WEFT_GUARDED_BY(lock_);
  std::optional<Clock::time_point> runRequestedAt_ WEFT_GUARDED_BY(lock_);
  PeriodicStats stats_ WEFT_GUARDED_BY(lock_);
};

}  // namespace weft::detail
