// Neither call has a flag that keeps it from waiting.

#include <sys/un.h>

#include <cstring>

#include "blocked_call.hpp"
#include "io/src/poller.hpp"

namespace weft::hooks {
namespace {

// Other processes may share a listener, and would see O_NONBLOCK.
long acceptOnFiber(int listener, sockaddr* peer, socklen_t* size, int flags) noexcept {
  if (cancelledOnSocket(listener)) return -ECANCELED;
  auto call = [=] { return systemCall(SYS_accept4, listener, peer, size, flags); };
  BlockedCall blocked(listener, Direction::read, BlockedCall::Kind::socket);
  const bool validFlags = !(flags & ~(SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!blocked.blocks() || !validFlags) return call();

  while (const std::optional<long> result = Poller::tryAccept(listener, peer, size, flags)) {
    if (*result != -EAGAIN) return *result;
    if (const long failed = blocked.wait()) return failed == -ESHUTDOWN ? -EINVAL : failed;
  }
  return socketOption(listener, SO_ACCEPTCONN) == 1 ? blocked.handOver(call) : call();
}

// O_NONBLOCK is set for this one system call, and never during a wait. That takes no thread and can
// be cancelled, and a socket that is still connecting is of no use yet to anyone who could see it.
long tryConnect(int socket, const sockaddr* peer, socklen_t size) noexcept {
  const long flags = systemCall(SYS_fcntl, socket, F_GETFL);
  systemCall(SYS_fcntl, socket, F_SETFL, flags | O_NONBLOCK);
  const long result = systemCall(SYS_connect, socket, peer, size);
  systemCall(SYS_fcntl, socket, F_SETFL, flags);
  return result;
}

// No event tells when a Unix listener's queue has room again.
struct QueuedConnect final : BlockingJob {
  QueuedConnect(int original, const sockaddr* wanted, socklen_t length) noexcept
      : socket(systemCall(SYS_fcntl, original, F_DUPFD_CLOEXEC, 0)), size(length) {
    std::memcpy(&peer, wanted, size);
  }

  void run() noexcept override {
    result = socket.error() ? socket.get() : systemCall(SYS_connect, socket.get(), &peer, size);
    socket.close();
  }

  Descriptor socket;
  sockaddr_un peer{};
  socklen_t size;
  long result = 0;
};

long connectOnFiber(int socket, const sockaddr* peer, socklen_t size) noexcept try {
  if (cancelledOnSocket(socket)) return -ECANCELED;
  BlockedCall blocked(socket, Direction::write, BlockedCall::Kind::socket);
  if (!blocked.blocks() || socketOption(socket, SO_TYPE) < 0) {
    return systemCall(SYS_connect, socket, peer, size);
  }
  const long first = tryConnect(socket, peer, size);
  if (first == -EAGAIN && peer->sa_family == AF_UNIX) {
    const auto queued = std::make_shared<QueuedConnect>(socket, peer, size);
    const long failed = waitLongOrAbandon(queued, {});
    return failed != 0 ? failed : queued->result;
  }
  // Asking again tells how the first request has ended, and leaves the socket as a wait would.
  long result = first;
  while (result == -EINPROGRESS || result == -EALREADY) {
    if (const long failed = blocked.wait()) return failed == -EAGAIN ? first : failed;
    result = tryConnect(socket, peer, size);
  }
  return result;
} catch (const std::bad_alloc&) {
  return -ENOMEM;
}

}  // namespace

WEFT_HOOK int accept(int listener, sockaddr* peer, socklen_t* size) {
  if (!mayPark(WEFT_CALLER)) return libc().accept(listener, peer, size);
  return toLibc<int>(acceptOnFiber(listener, peer, size, 0));
}

WEFT_HOOK int accept4(int listener, sockaddr* peer, socklen_t* size, int flags) {
  if (!mayPark(WEFT_CALLER)) return libc().accept4(listener, peer, size, flags);
  return toLibc<int>(acceptOnFiber(listener, peer, size, flags));
}

WEFT_HOOK int connect(int socket, const sockaddr* peer, socklen_t size) {
  if (!mayPark(WEFT_CALLER)) return libc().connect(socket, peer, size);
  return toLibc<int>(connectOnFiber(socket, peer, size));
}

}  // namespace weft::hooks
