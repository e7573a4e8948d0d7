// Neither call has a flag that keeps it from waiting.

#include "blocked_call.hpp"
#include "io/internal/hooks_api.hpp"

namespace weft::hooks {
namespace {

// Other processes may share a listener, and would see O_NONBLOCK.
long acceptOnFiber(int listener, sockaddr* peer, socklen_t* size, int flags) noexcept {
  if (interruptsSocketCall(listener)) return interrupt();
  auto call = [=] { return systemCall(SYS_accept4, listener, peer, size, flags); };
  BlockedCall blocked(listener, Direction::read, BlockedCall::Kind::socket);
  const bool validFlags = !(flags & ~(SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!blocked.blocks() || !validFlags) return call();

  while (const std::optional<long> result = tryAccept(listener, peer, size, flags)) {
    if (*result != -EAGAIN) return *result;
    if (const long failed = blocked.wait()) return failed == -ESHUTDOWN ? -EINVAL : failed;
  }
  return socketOption(listener, SO_ACCEPTCONN) == 1 ? blocked.handOver(call) : call();
}

// O_NONBLOCK is set for this one system call, and never during a wait. That takes no thread and can
// be cancelled, and a socket that is still connecting is of no use yet to anyone who could see it.
long tryConnect(int socket, const sockaddr* peer, socklen_t size, long flags) noexcept {
  const CriticalSection staysBrief;
  systemCall(SYS_fcntl, socket, F_SETFL, flags | O_NONBLOCK);
  long result = systemCall(SYS_connect, socket, peer, size);
  // On this machine's own addresses, the handshake is over by now.
  if (result == -EINPROGRESS) {
    if (const long again = systemCall(SYS_connect, socket, peer, size); again != -EALREADY)
      result = again;
  }
  systemCall(SYS_fcntl, socket, F_SETFL, flags);
  return result;
}

long connectOnFiber(int socket, const sockaddr* peer, socklen_t size) noexcept {
  allowReconnecting();
  if (interruptsSocketCall(socket)) return interrupt();
  BlockedCall blocked(socket, Direction::write, BlockedCall::Kind::socket);
  if (!blocked.blocks() || socketOption(socket, SO_TYPE) < 0) {
    return systemCall(SYS_connect, socket, peer, size);
  }
  const long first = tryConnect(socket, peer, size, blocked.statusFlags());
  if (first == -EAGAIN && peer->sa_family == AF_UNIX) {
    // Each try of a retry loop would leave another pool thread waiting, so such a loop only pauses.
    const long result = waitWithGrace({}, [&](Deadline end) {
      return end.never() ? connectWhenThereIsRoom(socket, *peer, size, end)
                         : DescriptorWatch::awaitAny({}, end);
    });
    return result == -ECANCELED ? interrupt() : result;
  }
  // Asking again tells how the first request has ended, and leaves the socket as a wait would.
  long result = first;
  while (result == -EINPROGRESS || result == -EALREADY) {
    if (const long failed = blocked.wait()) return failed == -EAGAIN ? first : failed;
    result = tryConnect(socket, peer, size, systemCall(SYS_fcntl, socket, F_GETFL));
  }
  return result;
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
