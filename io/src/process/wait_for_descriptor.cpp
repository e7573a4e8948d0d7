#include <poll.h>

#include <weft/wait_for_descriptor.hpp>

#include "io/src/base/failure.hpp"
#include "io/src/driver/foreign_descriptor.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft {
namespace {

using namespace detail;

std::error_code waitForEvents(int descriptor, std::uint32_t events, Deadline deadline) {
  Scheduler::instance();
  Parker::enterWait();
  DescriptorWatch watch(descriptor, events);
  for (long waited = 0;; waited = watch.await(deadline)) {
    if (waited != 0 && waited != -ETIMEDOUT) return errorOfWait(waited);
    const std::uint32_t state = descriptor < 0 ? POLLNVAL : eventsNow(descriptor, events);
    if (state != 0) return errorIfNegative(state & POLLNVAL ? -EBADF : 0);
    if (waited != 0) return errorOf(waited);
  }
}

}  // namespace

void waitReadable(int descriptor, Deadline deadline, std::error_code& error) {
  error = waitForEvents(descriptor, POLLIN, deadline);
}

void waitReadable(int descriptor, Deadline deadline) {
  const std::error_code error = waitForEvents(descriptor, POLLIN, deadline);
  if (error) fail(error, "wait to read descriptor ", std::to_string(descriptor));
}

void waitWritable(int descriptor, Deadline deadline, std::error_code& error) {
  error = waitForEvents(descriptor, POLLOUT, deadline);
}

void waitWritable(int descriptor, Deadline deadline) {
  const std::error_code error = waitForEvents(descriptor, POLLOUT, deadline);
  if (error) fail(error, "wait to write descriptor ", std::to_string(descriptor));
}

}  // namespace weft
