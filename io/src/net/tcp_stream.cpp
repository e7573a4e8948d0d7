#include <sys/socket.h>

#include <weft/tcp_stream.hpp>

#include "sched/src/fiber/parker.hpp"
#include "socket.hpp"

namespace weft {
namespace {

using namespace detail;

// Asking again tells how the first request stands.
long continueConnecting(int socket, const Endpoint& peer) noexcept {
  const long result = systemCall(SYS_connect, socket, peer.data(), peer.size());
  if (result == -EINPROGRESS || result == -EALREADY) return -EAGAIN;
  if (result == -EAGAIN) return -EADDRNOTAVAIL;  // No local port; there is no edge to wait for.
  if (result != 0 && result != -EISCONN) return result;
  // With nothing listening on a local port, the kernel may pick that very port for this end, and
  // the socket then connects to itself.
  return Socket::localAddressOf(socket) == peer ? -ECONNREFUSED : 0;
}

std::shared_ptr<Socket> connectTo(const Endpoint& peer, Deadline deadline, std::error_code& error) {
  Descriptor descriptor = Socket::open(peer.family(), SOCK_STREAM);
  if ((error = descriptor.error())) return nullptr;
  auto socket = std::make_shared<Socket>(std::move(descriptor), peer);
  error = errorIfNegative(socket->whenReady(
      Direction::write, deadline, [&](int own) { return continueConnecting(own, peer); }));
  return error ? nullptr : socket;
}

// An address that never answers must leave time for the others.
Deadline shareOf(Deadline deadline, std::size_t addressesLeft) noexcept {
  if (deadline.never() || addressesLeft == 1) return deadline;
  const Clock::time_point now = Clock::now();
  return Deadline::after(now, (deadline.when() - now) / static_cast<long>(addressesLeft));
}

}  // namespace

TcpStream TcpStream::connect(std::string_view address, Deadline deadline, std::error_code& error) {
  Parker::enterWait();
  const std::vector<Endpoint> peers = Endpoint::resolve(address, deadline, error);
  std::error_code firstError = error;
  for (std::size_t i = 0; i < peers.size(); ++i) {
    auto socket = connectTo(peers[i], shareOf(deadline, peers.size() - i), error);
    if (socket) return TcpStream(std::move(socket));
    if (!firstError || deadline.passed()) firstError = error;
  }
  error = firstError;
  return {};
}

TcpStream TcpStream::connect(std::string_view address, Deadline deadline) {
  std::error_code error;
  TcpStream stream = connect(address, deadline, error);
  if (error) fail(error, "connect to ", address);
  return stream;
}

}  // namespace weft
