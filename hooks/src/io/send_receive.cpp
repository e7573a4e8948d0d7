#include "hooks/src/base/clock_limit.hpp"
#include "hooks/src/base/hook.hpp"
#include "io/internal/hooks_api.hpp"
#include "socket_transfer.hpp"

namespace weft::hooks {
namespace {

// Like the kernel's, it returns how many messages there were before an error.
template <class Transfer>
long transferEach(mmsghdr* messages, unsigned count, Transfer transfer) noexcept {
  count = std::min<unsigned>(count, UIO_MAXIOV);
  for (unsigned i = 0; i < count; ++i) {
    bool last = false;
    const long result = transfer(messages[i].msg_hdr, last);
    if (result < 0) return i == 0 ? result : i;
    messages[i].msg_len = static_cast<unsigned>(result);
    if (last) return i + 1;
  }
  return count;
}

}  // namespace

WEFT_HOOK ssize_t recv(int socket, void* buffer, size_t size, int flags) {
  if (!mayPark(WEFT_CALLER)) return libc().recv(socket, buffer, size, flags);
  return toLibc(receiveFrom(socket, buffer, size, flags, nullptr, nullptr));
}

WEFT_HOOK ssize_t recvfrom(int socket, void* buffer, size_t size, int flags, sockaddr* peer,
                           socklen_t* peerSize) {
  if (!mayPark(WEFT_CALLER)) return libc().recvfrom(socket, buffer, size, flags, peer, peerSize);
  return toLibc(receiveFrom(socket, buffer, size, flags, peer, peerSize));
}

WEFT_HOOK ssize_t recvmsg(int socket, msghdr* message, int flags) {
  if (!mayPark(WEFT_CALLER)) return libc().recvmsg(socket, message, flags);
  return toLibc(receiveMessage(socket, message, flags));
}

// As in the kernel, the time is looked at only after each message.
WEFT_HOOK int recvmmsg(int socket, mmsghdr* messages, unsigned count, int flags, timespec* time) {
  if (!mayPark(WEFT_CALLER) || !messages || count == 0 || (time && !isLength(*time))) {
    return libc().recvmmsg(socket, messages, count, flags, time);
  }
  const Deadline deadline = deadlineIn(time);
  return toLibc<int>(transferEach(messages, count, [&](msghdr& message, bool& last) {
    const long result = receiveMessage(socket, &message, flags & ~MSG_WAITFORONE);
    if (flags & MSG_WAITFORONE) flags |= MSG_DONTWAIT;
    if (time && result >= 0) *time = timeLeft(deadline);
    last = deadline.passed() || (message.msg_flags & MSG_OOB);
    return result;
  }));
}

WEFT_HOOK ssize_t send(int socket, const void* data, size_t size, int flags) {
  if (!mayPark(WEFT_CALLER)) return libc().send(socket, data, size, flags);
  return toLibc(sendTo(socket, data, size, flags, nullptr, 0));
}

WEFT_HOOK ssize_t sendto(int socket, const void* data, size_t size, int flags, const sockaddr* peer,
                         socklen_t peerSize) {
  if (!mayPark(WEFT_CALLER)) return libc().sendto(socket, data, size, flags, peer, peerSize);
  return toLibc(sendTo(socket, data, size, flags, peer, peerSize));
}

WEFT_HOOK ssize_t sendmsg(int socket, const msghdr* message, int flags) {
  if (!mayPark(WEFT_CALLER)) return libc().sendmsg(socket, message, flags);
  return toLibc(sendMessage(socket, message, flags));
}

WEFT_HOOK int sendmmsg(int socket, mmsghdr* messages, unsigned count, int flags) {
  if (!mayPark(WEFT_CALLER) || !messages || count == 0) {
    return libc().sendmmsg(socket, messages, count, flags);
  }
  return toLibc<int>(transferEach(messages, count, [&](const msghdr& message, bool& last) {
    const long result = sendMessage(socket, &message, flags);
    last = result >= 0 &&
           static_cast<size_t>(result) < Pieces::sizeOf({message.msg_iov, message.msg_iovlen});
    return result;
  }));
}

}  // namespace weft::hooks
