#include <fcntl.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <climits>
#include <weft/unix_socket.hpp>

#include "io/src/base/file_status.hpp"
#include "queued_connect.hpp"
#include "sched/src/fiber/parker.hpp"
#include "sched/src/process/lifecycle.hpp"
#include "socket.hpp"

namespace weft {
namespace {

using namespace detail;

struct UnixAddress {
  explicit UnixAddress(std::string_view path) noexcept {
    if (path.empty() || path.find('\0') != std::string_view::npos) {
      flaw = -EINVAL;
    } else if (path.size() >= sizeof raw.sun_path) {
      flaw = -ENAMETOOLONG;
    } else {
      path.copy(raw.sun_path, path.size());
      if (path.starts_with('@')) raw.sun_path[0] = '\0';
      size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size());
    }
  }

  [[nodiscard]] long connect(int socket) const noexcept {
    return systemCall(SYS_connect, socket, &raw, size);
  }

  sockaddr_un raw{AF_UNIX, {}};
  socklen_t size = 0;
  long flaw = 0;
};

long connectBehindOthers(int socket, const UnixAddress& listener, Deadline deadline) noexcept {
  if (deadline.passed()) return -ETIMEDOUT;
  if (!deadline.never()) {
    // This frees the pool thread too. The socket's other calls never wait, and ignore it.
    const timeval limit{
        std::chrono::ceil<std::chrono::seconds>(deadline.when() - Clock::now()).count() + 1, 0};
    systemCall(SYS_setsockopt, socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
  }
  systemCall(SYS_fcntl, socket, F_SETFL, 0);
  const long result = connectWhenThereIsRoom(
      socket, reinterpret_cast<const sockaddr&>(listener.raw), listener.size, deadline);
  systemCall(SYS_fcntl, socket, F_SETFL, O_NONBLOCK);
  return result == -EAGAIN ? -ETIMEDOUT : result;
}

// A datagram socket tells a live listener, by its type, without making a connection to it.
bool isLeftOver(const UnixAddress& address) noexcept {
  struct statx status {};
  const Descriptor probe = Socket::open(AF_UNIX, SOCK_DGRAM);
  return fileStatus(AT_FDCWD, address.raw.sun_path, AT_SYMLINK_NOFOLLOW, STATX_TYPE, status) == 0 &&
         S_ISSOCK(status.stx_mode) && address.connect(probe.get()) == -ECONNREFUSED;
}

long listenAt(int socket, const UnixAddress& address) noexcept {
  long result = systemCall(SYS_bind, socket, &address.raw, address.size);
  if (result == -EADDRINUSE && isLeftOver(address)) {
    systemCall(SYS_unlinkat, AT_FDCWD, address.raw.sun_path, 0);
    result = systemCall(SYS_bind, socket, &address.raw, address.size);
  }
  return result == 0 ? systemCall(SYS_listen, socket, INT_MAX) : result;
}

// Returns a socket on which `setUp` has succeeded, or null.
template <class SetUp>
std::shared_ptr<Socket> openAt(std::string_view path, std::error_code& error, SetUp setUp) {
  lifecycle::refuseInForkedChild();
  const UnixAddress address(path);
  Descriptor socket =
      address.flaw != 0 ? Descriptor(address.flaw) : Socket::open(AF_UNIX, SOCK_STREAM);
  error = socket.error();
  if (!error) error = errorOfWait(setUp(socket.get(), address));
  return error ? nullptr : std::make_shared<Socket>(std::move(socket), std::string(path));
}

std::string pathOf(const std::shared_ptr<Socket>& socket) {
  return socket ? std::get<std::string>(socket->address()) : "";
}

}  // namespace

UnixStream UnixStream::connect(std::string_view path, Deadline deadline, std::error_code& error) {
  Parker::enterWait();
  return UnixStream(openAt(path, error, [deadline](int own, const UnixAddress& listener) {
    const long result = listener.connect(own);
    return result == -EAGAIN ? connectBehindOthers(own, listener, deadline) : result;
  }));
}

UnixStream UnixStream::connect(std::string_view path, Deadline deadline) {
  std::error_code error;
  UnixStream stream = connect(path, deadline, error);
  if (error) fail(error, "connect to \"", path, "\"");
  return stream;
}

std::pair<UnixStream, UnixStream> UnixStream::pair(std::error_code& error) {
  lifecycle::refuseInForkedChild();
  std::array<int, 2> ends{};
  error = errorIfNegative(systemCall(SYS_socketpair, AF_UNIX,
                                     SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()));
  if (error) return {};
  Descriptor first(ends[0]);
  Descriptor second(ends[1]);
  return {UnixStream(std::make_shared<Socket>(std::move(first), std::string())),
          UnixStream(std::make_shared<Socket>(std::move(second), std::string()))};
}

std::pair<UnixStream, UnixStream> UnixStream::pair() {
  std::error_code error;
  auto both = pair(error);
  if (error) fail(error, "make a pair of sockets");
  return both;
}

std::string UnixStream::path() const { return pathOf(socket()); }

PeerCredentials UnixStream::peerCredentials(std::error_code& error) const noexcept {
  ucred peer{};
  socklen_t size = sizeof peer;
  auto ask = [&](int own) {
    return systemCall(SYS_getsockopt, own, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  };
  const auto own = socket();
  error = errorIfNegative(own ? own->withDescriptor(ask) : -EBADF);
  return error ? PeerCredentials() : PeerCredentials{peer.pid, peer.uid, peer.gid};
}

PeerCredentials UnixStream::peerCredentials() const {
  std::error_code error;
  const PeerCredentials peer = peerCredentials(error);
  if (error) fail(error, "get the credentials of ", describe());
  return peer;
}

UnixListener UnixListener::bind(std::string_view path, std::error_code& error) {
  return UnixListener(openAt(path, error, listenAt));
}

UnixListener UnixListener::bind(std::string_view path) {
  std::error_code error;
  UnixListener listener = bind(path, error);
  if (error) fail(error, "bind to \"", path, "\"");
  return listener;
}

std::string UnixListener::path() const { return pathOf(socket()); }

UnixStream UnixListener::accept(Deadline deadline, std::error_code& error) {
  const auto own = socket();
  Parker::enterWait();
  Descriptor accepted(own ? own->accept(nullptr, deadline) : -EBADF);
  if ((error = accepted.error())) return {};
  return UnixStream(std::make_shared<Socket>(std::move(accepted), own->address()));
}

UnixStream UnixListener::accept(Deadline deadline) {
  const auto own = socket();
  std::error_code error;
  UnixStream stream = accept(deadline, error);
  if (error) fail(error, "accept on ", Socket::describe(own.get()));
  return stream;
}

}  // namespace weft
