#include <climits>
#include <weft/tcp_listener.hpp>

#include "resolver.hpp"
#include "sched/src/parker.hpp"
#include "socket.hpp"

namespace weft {
namespace {

using namespace detail;

std::shared_ptr<Socket> listenOn(const SocketAddress& address, std::error_code& error) {
  Descriptor socket = Socket::openTcp(address.family());
  if ((error = socket.error())) return nullptr;
  const int on = 1;
  systemCall(SYS_setsockopt, socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  long result = systemCall(SYS_bind, socket.get(), address.data(), address.size());
  if (result == 0) result = systemCall(SYS_listen, socket.get(), INT_MAX);
  if (result != 0) {
    error = errorOf(result);
    return nullptr;
  }
  const SocketAddress bound = SocketAddress::localOf(socket.get());
  return std::make_shared<Socket>(std::move(socket), bound);
}

// These belong to one connection that died in the queue, and not to the listener (accept(2)).
bool concernsOnlyThatPeer(long result) noexcept {
  switch (-result) {
    case ECONNABORTED:
    case EPROTO:
    case ENETDOWN:
    case ENETUNREACH:
    case ENONET:
    case EHOSTDOWN:
    case EHOSTUNREACH:
    case ENOPROTOOPT:
      return true;
    default:
      return false;
  }
}

long acceptOne(int listener, SocketAddress& peer) noexcept {
  for (;;) {
    socklen_t size = SocketAddress::capacity;
    const long result =
        systemCall(SYS_accept4, listener, peer.data(), &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (!concernsOnlyThatPeer(result)) return result;
  }
}

}  // namespace

TcpListener& TcpListener::operator=(TcpListener&& other) noexcept {
  if (this != &other) {
    close();
    socket_ = std::move(other.socket_);
  }
  return *this;
}

TcpListener TcpListener::bind(std::string_view address, std::error_code& error) {
  TcpListener listener;
  for (const SocketAddress& candidate : resolve(address, {}, error)) {
    listener.socket_ = listenOn(candidate, error);
    // A port that is in use is an answer. Going on would put two servers behind one name.
    if (error != std::errc::address_not_available &&
        error != std::errc::address_family_not_supported) {
      break;
    }
  }
  return listener;
}

TcpListener TcpListener::bind(std::string_view address) {
  std::error_code error;
  TcpListener listener = bind(address, error);
  if (error) throw std::system_error(error, "weft: bind to " + std::string(address));
  return listener;
}

std::uint16_t TcpListener::port() const noexcept { return socket_ ? socket_->address().port() : 0; }

TcpStream TcpListener::accept(Deadline deadline, std::error_code& error) {
  const std::shared_ptr<Socket> socket = socket_;  // The listener may go while this is parked.
  Parker::enterWait();
  SocketAddress peer;
  auto next = [&](int listener) { return acceptOne(listener, peer); };
  Descriptor accepted(socket ? socket->whenReady(Direction::read, deadline, next) : -EBADF);
  if ((error = accepted.error())) return {};
  return TcpStream(std::make_shared<Socket>(std::move(accepted), peer));
}

TcpStream TcpListener::accept(Deadline deadline) {
  const std::shared_ptr<Socket> socket = socket_;
  std::error_code error;
  TcpStream stream = accept(deadline, error);
  if (error) throw std::system_error(error, "weft: accept on " + Socket::describe(socket.get()));
  return stream;
}

void TcpListener::close() noexcept {
  // An acceptor that this wakes may destroy the listener.
  if (const std::shared_ptr<Socket> socket = socket_) socket->close();
}

int TcpListener::nativeHandle() const noexcept { return socket_ ? socket_->descriptor() : -1; }

}  // namespace weft
