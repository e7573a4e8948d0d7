#include "before_start.hpp"

#include <algorithm>
#include <cerrno>

#include "sched/src/base/kernel.hpp"
#include "sched/src/fiber/parker.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {

bool mayWaitWithoutRuntime() noexcept {
  return !Scheduler::ifStarted() && !Parker::current().cancelState().hasTimeLimit();
}

long pollWithoutRuntime(std::span<pollfd> descriptors, Deadline deadline) noexcept {
  using namespace std::chrono_literals;
  const std::chrono::nanoseconds left = std::max(deadline.when() - Clock::now(), 0ns);
  timespec timeout{left / 1s, (left % 1s).count()};
  const long ready = systemCall(SYS_ppoll, descriptors.data(), descriptors.size(),
                                deadline.never() ? nullptr : &timeout, nullptr, 0);
  if (ready == 0) return -ETIMEDOUT;
  return ready > 0 || ready == -EINTR ? 0 : ready;
}

}  // namespace weft::detail
