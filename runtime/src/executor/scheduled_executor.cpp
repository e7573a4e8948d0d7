#include <weft/scheduled_executor.hpp>

#include "periodic_schedule.hpp"
#include "sched/src/fiber/fiber.hpp"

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

}  // namespace

ScheduledExecutor::ScheduledExecutor(std::ptrdiff_t maxRunning, std::string_view name)
    : ExecutorService(makeScheduler(maxRunning, name)) {}

ResultRef ScheduledExecutor::acceptOnce(const Recipe& recipe, Deadline when) {
  ExecutorCore& executor = *core();
  auto& task =
      Completion::create<DelayedTask>(recipe, core(), executor.nextThreadName(), HasReader::yes);
  UnusedGuard unused(task);
  if (executor.schedule(task, when)) rejectAsShutDown(executor);
  yieldIfSliceExpired();
  return ResultRef(unused.dismiss());
}

PeriodicTask ScheduledExecutor::acceptPeriodic(const Recipe& recipe, Deadline first,
                                               Duration period, Rhythm rhythm,
                                               const PeriodicOptions& options) {
  if (period.nanoseconds().count() == 0) {
    throw std::invalid_argument("weft: a periodic task's period must be more than zero");
  }
  if (rhythm == Rhythm::fixedRate && options.jitter.nanoseconds() >= period.nanoseconds()) {
    throw std::invalid_argument(
        "weft: at a fixed rate, the jitter must be shorter than the period");
  }
  ExecutorCore& executor = *core();
  auto& schedule = Completion::create<PeriodicSchedule>(recipe, core(), period, rhythm, options);
  UnusedGuard unused(schedule);
  if (!schedule.scheduleRun(first)) rejectAsShutDown(executor);
  return PeriodicTask(unused.dismiss());
}

PeriodicStats PeriodicTask::stats() const {
  return static_cast<PeriodicSchedule&>(*schedule_).stats();
}

}  // namespace weft
