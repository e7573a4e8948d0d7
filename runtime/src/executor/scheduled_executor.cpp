#include <weft/scheduled_executor.hpp>

#include "periodic_schedule.hpp"
#include "sched/src/fiber/fiber.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft {
namespace {

using namespace detail;

std::shared_ptr<ExecutorCore> makeScheduler(std::ptrdiff_t maxRunning, std::string_view name) {
  if (maxRunning < 1) {
    throw std::invalid_argument("weft: a scheduler must run at least 1 task at a time, not " +
                                std::to_string(maxRunning));
  }
  return std::make_shared<ExecutorCore>(
      ExecutorCore::Kind::scheduler, std::string(name),
      ExecutorCore::Limits{{.maxRunning = static_cast<std::size_t>(maxRunning)}});
}

[[noreturn]] void rejectAsShutDown(ExecutorCore& executor) {
  executor.countRejection();
  throw Rejected(RejectReason::shutDown, executor.name());
}

ResultRef scheduleOnce(const std::shared_ptr<ExecutorCore>& core, const Recipe& recipe,
                       const StartTime& when) {
  ExecutorCore& executor = *core;
  auto& task =
      Completion::create<DelayedTask>(recipe, core, executor.nextThreadName(), HasReader::yes);
  UnusedGuard unused(task);
  if (executor.schedule(task, when)) rejectAsShutDown(executor);
  yieldIfSliceExpired();
  return ResultRef(unused.dismiss());
}

PeriodicTask scheduleJob(const std::shared_ptr<ExecutorCore>& core, const Recipe& recipe,
                         Timetable timetable, PeriodicOptions options) {
  if (options.runTimeout && options.runTimeout->nanoseconds().count() == 0) {
    throw std::invalid_argument(
        "weft: a runTimeout must be more than zero; leave it out for no limit");
  }
  Scheduler::instance();
  ExecutorCore& executor = *core;
  auto& schedule =
      Completion::create<PeriodicSchedule>(recipe, core, std::move(timetable), std::move(options));
  UnusedGuard unused(schedule);
  if (!schedule.open()) rejectAsShutDown(executor);
  return PeriodicTask(unused.dismiss());
}

PeriodicSchedule& scheduleOf(const CompletionRef& schedule) {
  return static_cast<PeriodicSchedule&>(*schedule);
}

}  // namespace

ScheduledExecutor::ScheduledExecutor(std::ptrdiff_t maxRunning, std::string_view name)
    : ExecutorService(makeScheduler(maxRunning, name)) {}

ResultRef ScheduledExecutor::acceptOnce(const Recipe& recipe, Deadline when) {
  return scheduleOnce(core(), recipe, when);
}

ResultRef ScheduledExecutor::acceptAtWallTime(const Recipe& recipe, Duration sinceEpoch) {
  return scheduleOnce(core(), recipe, WallStart{.due = WallTime(sinceEpoch.nanoseconds())});
}

PeriodicTask ScheduledExecutor::acceptPeriodic(const Recipe& recipe, Deadline first,
                                               Duration period, Rhythm rhythm,
                                               const PeriodicOptions& options) {
  return scheduleJob(core(), recipe, Timetable(rhythm, first, period, options), options);
}

PeriodicTask ScheduledExecutor::acceptCron(const Recipe& recipe, const Cron& cron,
                                           const PeriodicOptions& options) {
  return scheduleJob(core(), recipe, Timetable(cron, options), options);
}

std::vector<JobInfo> ScheduledExecutor::jobs() const {
  return movedFrom() ? std::vector<JobInfo>() : PeriodicSchedule::jobsOf(core().get());
}

// A waiter that this wakes may destroy the handle.
void PeriodicTask::finish() const noexcept {
  if (schedule_) scheduleOf(CompletionRef(schedule_)).stopAfterPresentRun();
}

bool PeriodicTask::runNow() const { return scheduleOf(CompletionRef(schedule_)).runNow(); }

bool PeriodicTask::reschedule(Duration period) const {
  return scheduleOf(CompletionRef(schedule_)).reschedule(period);
}

bool PeriodicTask::reschedule(const Cron& cron) const {
  return scheduleOf(CompletionRef(schedule_)).reschedule(cron);
}

std::optional<WallTime> PeriodicTask::nextRun() const { return scheduleOf(schedule_).nextRun(); }

PeriodicStats PeriodicTask::stats() const { return scheduleOf(schedule_).stats(); }

}  // namespace weft
