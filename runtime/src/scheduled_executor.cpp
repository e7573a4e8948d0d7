#include <weft/scheduled_executor.hpp>

#include "periodic_schedule.hpp"
#include "sched/src/carrier.hpp"

namespace weft {
namespace {

using namespace detail;

std::shared_ptr<ExecutorCore> makeScheduler(std::ptrdiff_t maxRunning, std::string_view name) {
  if (maxRunning < 1) {
    throw std::invalid_argument("weft: a scheduler must run at least 1 task at a time, not " +
                                std::to_string(maxRunning));
  }
  return std::make_shared<ExecutorCore>(ExecutorCore::Kind::scheduler, std::string(name),
                                        static_cast<std::size_t>(maxRunning), SIZE_MAX);
}

}  // namespace

ScheduledExecutor::ScheduledExecutor(std::ptrdiff_t maxRunning, std::string_view name)
    : ExecutorService(makeScheduler(maxRunning, name)) {}

ResultRef ScheduledExecutor::acceptOnce(const Recipe& recipe, Deadline when) {
  const auto executor = core();
  auto& task =
      Completion::create<DelayedTask>(recipe, executor, executor->nextThreadName(), HasReader::yes);
  if (const auto rejection = executor->schedule(task, when)) {
    task.destroyUnused();
    throw Rejected(*rejection, executor->name());
  }
  Carrier::giveWayIfOnFiber();
  return ResultRef(CompletionRef(&task));
}

PeriodicTask ScheduledExecutor::acceptPeriodic(const Recipe& recipe, Deadline first,
                                               Duration period, Rhythm rhythm) {
  if (period.nanoseconds().count() == 0) {
    throw std::invalid_argument("weft: a periodic task's period must be more than zero");
  }
  const auto executor = core();
  auto& schedule = Completion::create<PeriodicSchedule>(recipe, executor, period, rhythm);
  try {
    if (!schedule.scheduleRun(first)) throw Rejected(RejectReason::shutDown, executor->name());
  } catch (...) {
    schedule.destroyUnused();
    throw;
  }
  return PeriodicTask(CompletionRef(&schedule));
}

}  // namespace weft
