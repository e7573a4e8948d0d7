#include "long_wait.hpp"

#include <cerrno>

#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {

void waitLong(BlockingJob& job) noexcept try {
  const Uncancellable runsItsCourse;
  Parker::current().parks() ? Scheduler::ifStarted()->longWaits().run(job) : job.run();
} catch (const std::exception&) {
  job.run();
}

long waitLongOrAbandon(const std::shared_ptr<BlockingJob>& job, Deadline deadline) noexcept try {
  return Scheduler::instance().longWaits().runOrAbandon(job, deadline) ? 0 : -ETIMEDOUT;
} catch (const Cancelled&) {
  return -ECANCELED;
} catch (const std::exception&) {
  job->run();
  return 0;
}

}  // namespace weft::detail
