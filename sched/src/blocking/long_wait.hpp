#pragma once

// Waits that only an OS thread can make, and that last as long as some other thread or process
// pleases. They have a pool of their own, so that they cannot keep `blocking` calls, name lookups
// and files from theirs.

#include "blocking_pool.hpp"
#include "sched/src/base/for_hooks.hpp"

namespace weft::detail {

/// Parks until a pool thread has run the job, whatever cancellation comes. A thread that cannot
/// park runs it itself, as does one for which no pool thread can be started.
WEFT_FOR_HOOKS void waitLong(BlockingJob& job) noexcept;

/// For a job that owns all that it uses. Returns 0, or -ETIMEDOUT or -ECANCELED, and then the job
/// is left to end by itself.
WEFT_FOR_HOOKS long waitLongOrAbandon(const std::shared_ptr<BlockingJob>& job,
                                      Deadline deadline) noexcept;

template <class Call>
long callThatMayWaitLong(Call call) noexcept {
  long result = 0;
  CallJob job([&] { result = call(); });
  waitLong(job);
  return result;
}

}  // namespace weft::detail
