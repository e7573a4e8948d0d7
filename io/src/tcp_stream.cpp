#include <weft/tcp_stream.hpp>

#include "resolver.hpp"
#include "sched/src/parker.hpp"
#include "socket.hpp"

// Each call works on its own reference to the socket, so that it ends cleanly even if another
// thread destroys the stream while it is parked.

namespace weft {
namespace {

using namespace detail;

std::error_code errorIfNegative(long result) noexcept {
  return result < 0 ? errorOf(result) : std::error_code();
}

// Asking again tells how the first request stands.
long continueConnecting(int socket, const SocketAddress& peer) noexcept {
  const long result = systemCall(SYS_connect, socket, peer.data(), peer.size());
  if (result == -EINPROGRESS || result == -EALREADY) return -EAGAIN;
  if (result == -EAGAIN) return -EADDRNOTAVAIL;  // No local port; there is no edge to wait for.
  if (result != 0 && result != -EISCONN) return result;
  // With nothing listening on a local port, the kernel may pick that very port for this end, and
  // the socket then connects to itself.
  return SocketAddress::localOf(socket) == peer ? -ECONNREFUSED : 0;
}

std::shared_ptr<Socket> connectTo(const SocketAddress& peer, Deadline deadline,
                                  std::error_code& error) {
  Descriptor descriptor = Socket::openTcp(peer.family());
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

class WriteTurn {
 public:
  WriteTurn(Socket& socket, Deadline deadline)
      : turn_(socket.writeTurn()), held_(turn_.tryAcquireFor(deadline)) {}
  ~WriteTurn() {
    if (held_) turn_.release();
  }
  WriteTurn(const WriteTurn&) = delete;
  WriteTurn& operator=(const WriteTurn&) = delete;

  explicit operator bool() const noexcept { return held_; }

 private:
  Semaphore& turn_;
  bool held_;
};

long sendAll(Socket& socket, std::string_view data, Deadline deadline, std::size_t& sent) {
  const WriteTurn turn(socket, deadline);
  if (!turn) return -ETIMEDOUT;
  for (;;) {
    const long count = socket.sendSome(data.substr(sent), deadline);
    if (count < 0) return count;
    sent += static_cast<std::size_t>(count);
    if (sent == data.size()) return 0;
    if (deadline.passed()) return -ETIMEDOUT;
    Parker::enterWait();
  }
}

}  // namespace

TcpStream& TcpStream::operator=(TcpStream&& other) noexcept {
  if (this != &other) {
    close();
    socket_ = std::move(other.socket_);
  }
  return *this;
}

TcpStream TcpStream::connect(std::string_view address, Deadline deadline, std::error_code& error) {
  Parker::enterWait();
  const std::vector<SocketAddress> peers = resolve(address, deadline, error);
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
  if (error) throw std::system_error(error, "weft: connect to " + std::string(address));
  return stream;
}

std::size_t TcpStream::read(std::span<char> buffer, Deadline deadline, std::error_code& error) {
  const std::shared_ptr<Socket> socket = socket_;
  Parker::enterWait();
  const long count = socket ? socket->receive(buffer, deadline) : -EBADF;
  error = errorIfNegative(count);
  return error ? 0 : static_cast<std::size_t>(count);
}

std::size_t TcpStream::read(std::span<char> buffer, Deadline deadline) {
  const std::shared_ptr<Socket> socket = socket_;
  std::error_code error;
  const std::size_t count = read(buffer, deadline, error);
  if (error) throw std::system_error(error, "weft: read from " + Socket::describe(socket.get()));
  return count;
}

std::size_t TcpStream::writeAll(std::string_view data, Deadline deadline, std::error_code& error) {
  const std::shared_ptr<Socket> socket = socket_;
  std::size_t sent = 0;
  try {
    error = errorIfNegative(socket ? sendAll(*socket, data, deadline, sent) : -EBADF);
  } catch (const Cancelled& cancelled) {
    throw WriteCancelled(cancelled.reason(), sent);
  }
  return sent;
}

std::size_t TcpStream::writeAll(std::string_view data, Deadline deadline) {
  const std::shared_ptr<Socket> socket = socket_;
  std::error_code error;
  const std::size_t sent = writeAll(data, deadline, error);
  if (!error) return sent;
  throw WriteError(error,
                   "weft: write to " + Socket::describe(socket.get()) + " after " +
                       std::to_string(sent) + " of " + std::to_string(data.size()) + " bytes",
                   sent);
}

void TcpStream::shutdownWrite(std::error_code& error) noexcept {
  error = errorIfNegative(socket_ ? socket_->shutdownWrite() : -EBADF);
}

void TcpStream::shutdownWrite() {
  std::error_code error;
  shutdownWrite(error);
  if (error) {
    throw std::system_error(error, "weft: shut down writing to " + Socket::describe(socket_.get()));
  }
}

void TcpStream::close() noexcept {
  // A reader that this wakes may destroy the stream.
  if (const std::shared_ptr<Socket> socket = socket_) socket->close();
}

int TcpStream::nativeHandle() const noexcept { return socket_ ? socket_->descriptor() : -1; }

}  // namespace weft
