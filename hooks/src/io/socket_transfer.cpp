// Each try has MSG_DONTWAIT, so the socket's O_NONBLOCK stays as the program set it.

#include "socket_transfer.hpp"

#include <sys/ioctl.h>
#include <sys/un.h>

#include "blocked_call.hpp"
#include "io/internal/hooks_api.hpp"

namespace weft::hooks {
namespace {

// The kernel never waits with these.
constexpr int noWaitToReceive = MSG_DONTWAIT | MSG_OOB | MSG_ERRQUEUE;

long endOfStreamIfShutDown(long result) noexcept { return result == -ESHUTDOWN ? 0 : result; }

void offer(msghdr& message, std::span<const iovec> pieces) noexcept {
  message.msg_iov = const_cast<iovec*>(pieces.data());
  message.msg_iovlen = pieces.size();
}

// A call that has moved some bytes returns them, and leaves the socket's error for the next call.
bool errorIsNext(int socket, Direction direction) noexcept {
  if (!(eventsNow(socket, 0) & POLLHUP)) return false;
  int unread = 0;
  if (direction == Direction::read) systemCall(SYS_ioctl, socket, FIONREAD, &unread);
  return unread == 0;
}

long peekAll(int socket, msghdr& message, int flags) noexcept {
  const msghdr asked = message;
  const std::size_t size = Pieces::sizeOf({message.msg_iov, message.msg_iovlen});
  BlockedCall blocked(socket, Direction::read, BlockedCall::Kind::socket);
  for (;;) {
    message = asked;
    const long count = systemCall(SYS_recvmsg, socket, &message, flags | MSG_DONTWAIT);
    const bool partial = count > 0 && static_cast<std::size_t>(count) < size;
    if (count != -EAGAIN && (!partial || socketOption(socket, SO_DOMAIN) == AF_UNIX)) return count;
    if (partial && blocked.blocks()) blocked.waitForChanges();
    if (const long failed = blocked.wait()) return partial ? count : endOfStreamIfShutDown(failed);
  }
}

bool hasDescriptors(msghdr& message) noexcept {
  for (cmsghdr* part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part)) {
    if (part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_RIGHTS) return true;
  }
  return (message.msg_flags & MSG_CTRUNC) != 0;
}

// MSG_WAITALL on a stream. As in the kernel, passed descriptors end it early.
long receiveAll(int socket, msghdr& message, int flags) noexcept {
  if (flags & MSG_PEEK) return peekAll(socket, message, flags);
  const msghdr asked = message;
  std::optional<BlockedCall> blocked;
  for (Pieces pieces({asked.msg_iov, asked.msg_iovlen});;) {
    msghdr part = asked;
    offer(part, pieces.next());
    const long count = systemCall(SYS_recvmsg, socket, &part, flags | MSG_DONTWAIT);
    if (count >= 0 && (count > 0 || pieces.moved() == 0)) {
      offer(message = part, {asked.msg_iov, asked.msg_iovlen});
      pieces.advance(count);
      if (pieces.done() || hasDescriptors(part)) return pieces.movedOr(0);
    }
    if (count <= 0 && count != -EAGAIN) return pieces.movedOr(count);
    if (count == -EAGAIN) {
      if (!blocked) blocked.emplace(socket, Direction::read, BlockedCall::Kind::socket);
      if (const long failed = blocked->wait()) return pieces.movedOr(endOfStreamIfShutDown(failed));
    }
    if (pieces.moved() != 0 && errorIsNext(socket, Direction::read)) return pieces.movedOr(0);
  }
}

bool waitsForAll(int socket, int flags) noexcept {
  return (flags & MSG_WAITALL) && !(flags & noWaitToReceive) &&
         socketOption(socket, SO_TYPE) == SOCK_STREAM;
}

// With TCP Fast Open, the first send connects.
bool wouldWait(long result) noexcept { return result == -EAGAIN || result == -EINPROGRESS; }

// After a first try that sent less than all, or would have waited.
[[gnu::noinline]] long sendRest(int socket, msghdr message, int flags, long result) noexcept {
  BlockedCall blocked(socket, Direction::write, BlockedCall::Kind::socket);
  if (!blocked.blocks()) return blocked.resultWithoutWait(result);
  // No event tells when an addressed Unix socket has room again.
  if (message.msg_name && socketOption(socket, SO_DOMAIN) == AF_UNIX && result < 0) {
    return blocked.callOnPool([&] { return systemCall(SYS_sendmsg, socket, &message, flags); });
  }
  flags &= ~MSG_FASTOPEN;
  for (Pieces pieces({message.msg_iov, message.msg_iovlen});;) {
    if (result < 0 && !wouldWait(result)) return pieces.movedOr(result);
    if (result >= 0) {
      pieces.advance(result);
      if (pieces.done()) return pieces.movedOr(0);
      message.msg_controllen = 0;
      flags |= MSG_NOSIGNAL;
    } else if (const long failed = blocked.wait()) {
      return pieces.movedOr(failed);
    }
    if (pieces.moved() != 0 && errorIsNext(socket, Direction::write)) return pieces.movedOr(0);
    offer(message, pieces.next());
    result = systemCall(SYS_sendmsg, socket, &message, flags | MSG_DONTWAIT);
  }
}

}  // namespace

long receiveFrom(int socket, void* buffer, size_t size, int flags, sockaddr* peer,
                 socklen_t* peerSize) noexcept {
  if (interruptsSocketCall(socket)) return interrupt();
  if (waitsForAll(socket, flags)) {
    iovec piece{buffer, size};
    const bool named = peer && peerSize;
    msghdr message{named ? peer : nullptr, named ? *peerSize : 0, &piece, 1, nullptr, 0, 0};
    const long result = receiveAll(socket, message, flags);
    if (named && result >= 0) *peerSize = message.msg_namelen;
    return result;
  }
  auto attempt = [=] {
    return systemCall(SYS_recvfrom, socket, buffer, size, flags | MSG_DONTWAIT, peer, peerSize);
  };
  if (flags & noWaitToReceive) return attempt();
  return endOfStreamIfShutDown(finishWhenReady(socket, Direction::read, attempt(), attempt));
}

long receiveMessage(int socket, msghdr* message, int flags) noexcept {
  if (interruptsSocketCall(socket)) return interrupt();
  if (message && waitsForAll(socket, flags)) return receiveAll(socket, *message, flags);
  auto attempt = [=] { return systemCall(SYS_recvmsg, socket, message, flags | MSG_DONTWAIT); };
  if (flags & noWaitToReceive) return attempt();
  return endOfStreamIfShutDown(finishWhenReady(socket, Direction::read, attempt(), attempt));
}

long sendTo(int socket, const void* data, size_t size, int flags, const sockaddr* peer,
            socklen_t peerSize) noexcept {
  if (interruptsSocketCall(socket)) return interrupt();
  const long result =
      systemCall(SYS_sendto, socket, data, size, flags | MSG_DONTWAIT, peer, peerSize);
  const bool over = result < 0 ? !wouldWait(result) : static_cast<size_t>(result) == size;
  if (over || (flags & MSG_DONTWAIT)) return result;
  iovec piece{const_cast<void*>(data), size};
  return sendRest(socket, {const_cast<sockaddr*>(peer), peerSize, &piece, 1, nullptr, 0, 0}, flags,
                  result);
}

long sendMessage(int socket, const msghdr* message, int flags) noexcept {
  if (interruptsSocketCall(socket)) return interrupt();
  const long result = systemCall(SYS_sendmsg, socket, message, flags | MSG_DONTWAIT);
  const bool over = result < 0 ? !wouldWait(result)
                               : static_cast<size_t>(result) ==
                                     Pieces::sizeOf({message->msg_iov, message->msg_iovlen});
  return over || (flags & MSG_DONTWAIT) ? result : sendRest(socket, *message, flags, result);
}

}  // namespace weft::hooks
