#include "long_wait.hpp"

#include <cerrno>

namespace weft::detail {

void waitLong(BlockingJob& job) noexcept try {
  const Uncancellable runsItsCourse;
  if (!Parker::current().parks()) return job.run();
  BlockingPools::instance().longWaits.run(job);
} catch (const std::exception&) {
  job.run();
}

long waitLongOrAbandon(const std::shared_ptr<BlockingJob>& job, Deadline deadline) noexcept try {
  return BlockingPools::instance().longWaits.runOrAbandon(job, deadline) ? 0 : -ETIMEDOUT;
} catch (const Cancelled&) {
  return -ECANCELED;
} catch (const std::exception&) {
  job->run();
  return 0;
}

}  // namespace weft::detail
