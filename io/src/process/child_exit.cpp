#include "child_exit.hpp"

#include <poll.h>
#include <sys/wait.h>

#include "io/src/base/descriptor.hpp"
#include "io/src/driver/before_start.hpp"
#include "io/src/driver/foreign_descriptor.hpp"
#include "sched/src/base/valgrind.hpp"
#include "sched/src/blocking/long_wait.hpp"

namespace weft::detail {

Descriptor openPidfd(pid_t id, unsigned flags) noexcept {
  return Descriptor(valgrind::running() ? -ENOSYS : systemCall(SYS_pidfd_open, id, flags));
}

long awaitChildExit(pid_t child, Deadline deadline) noexcept {
  const Descriptor process = openPidfd(child);
  if (!process.error()) {
    pollfd ended{process.get(), POLLIN, 0};
    const long result = mayWaitWithoutRuntime()
                            ? pollWithoutRuntime({&ended, 1}, deadline)
                            : DescriptorWatch(process.get(), POLLIN).await(deadline);
    if (result == 0 || result == -ETIMEDOUT || result == -ECANCELED) return result;
  }
  // Sandboxes lack pidfds, and descriptors can run out.
  auto wait = [child] {
    siginfo_t status{};
    systemCall(SYS_waitid, P_PID, child, &status, WEXITED | WNOWAIT | __WALL, nullptr);
  };
  try {
    return waitLongOrAbandon(std::make_shared<CallJob<decltype(wait)>>(wait), deadline);
  } catch (const std::bad_alloc&) {
    wait();
    return 0;
  }
}

}  // namespace weft::detail
