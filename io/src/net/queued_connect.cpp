#include "queued_connect.hpp"

#include <fcntl.h>
#include <sys/un.h>

#include <cstring>

#include "io/src/base/descriptor.hpp"
#include "sched/src/blocking/long_wait.hpp"

namespace weft::detail {
namespace {

struct QueuedConnect final : BlockingJob {
  QueuedConnect(int original, const sockaddr& wanted, socklen_t length) noexcept
      : socket(systemCall(SYS_fcntl, original, F_DUPFD_CLOEXEC, 0)), size(length) {
    std::memcpy(&listener, &wanted, size);
  }

  void run() noexcept override {
    result = socket.error() ? socket.get() : systemCall(SYS_connect, socket.get(), &listener, size);
    socket.close();
  }

  Descriptor socket;
  sockaddr_un listener{};
  socklen_t size;
  long result = 0;
};

}  // namespace

long connectWhenThereIsRoom(int socket, const sockaddr& listener, socklen_t size,
                            Deadline deadline) noexcept try {
  const auto job = std::make_shared<QueuedConnect>(socket, listener, size);
  const long failed = waitLongOrAbandon(job, deadline);
  return failed != 0 ? failed : job->result;
} catch (const std::bad_alloc&) {
  return -ENOMEM;
}

}  // namespace weft::detail
