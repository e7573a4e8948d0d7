#include <sys/socket.h>

#include <weft/udp_socket.hpp>

#include "bind.hpp"

namespace weft {

using namespace detail;

UdpSocket UdpSocket::bind(std::string_view address, BindOptions options, std::error_code& error) {
  return UdpSocket(bindSocket(address, SOCK_DGRAM, options, error));
}

UdpSocket UdpSocket::bind(std::string_view address, BindOptions options) {
  std::error_code error;
  UdpSocket bound = bind(address, options, error);
  if (error) fail(error, "bind to ", address);
  return bound;
}

UdpSocket UdpSocket::connect(std::string_view address, Deadline deadline, std::error_code& error) {
  Parker::enterWait();
  for (const Endpoint& peer : Endpoint::resolve(address, deadline, error)) {
    Descriptor own = Socket::open(peer.family(), SOCK_DGRAM);
    error = own.error();
    if (!error)
      error = errorIfNegative(systemCall(SYS_connect, own.get(), peer.data(), peer.size()));
    if (!error) return UdpSocket(std::make_shared<Socket>(std::move(own), peer));
  }
  return {};
}

UdpSocket UdpSocket::connect(std::string_view address, Deadline deadline) {
  std::error_code error;
  UdpSocket connected = connect(address, deadline, error);
  if (error) fail(error, "connect to ", address);
  return connected;
}

Datagram UdpSocket::receive(ReadBuffer buffer, Deadline deadline, std::error_code& error) {
  const auto own = socket();
  Parker::enterWait();
  Endpoint sender;
  auto next = [&](int descriptor) {
    socklen_t size = Endpoint::capacity;
    return systemCall(SYS_recvfrom, descriptor, buffer.data(), buffer.size(), MSG_TRUNC,
                      sender.data(), &size);
  };
  const long length = own ? own->whenReady(Direction::read, deadline, next) : -EBADF;
  noteReceived();
  if ((error = errorIfNegative(length))) return {};
  const auto whole = static_cast<std::size_t>(length);
  return {std::min(whole, buffer.size()), whole > buffer.size(), sender};
}

Datagram UdpSocket::receive(ReadBuffer buffer, Deadline deadline) {
  const auto own = socket();
  std::error_code error;
  const Datagram datagram = receive(buffer, deadline, error);
  if (error) fail(error, "receive on the UDP socket for ", Socket::describe(own.get()));
  return datagram;
}

void UdpSocket::sendTo(std::string_view data, const Endpoint& receiver, Deadline deadline,
                       std::error_code& error) {
  const auto own = socket();
  Parker::enterWait();
  auto send = [&](int descriptor) {
    return systemCall(SYS_sendto, descriptor, data.data(), data.size(), MSG_NOSIGNAL,
                      receiver.size() != 0 ? receiver.data() : nullptr, receiver.size());
  };
  noteSending();
  error = errorIfNegative(own ? own->whenReady(Direction::write, deadline, send) : -EBADF);
}

void UdpSocket::sendTo(std::string_view data, const Endpoint& receiver, Deadline deadline) {
  const auto own = socket();
  std::error_code error;
  sendTo(data, receiver, deadline, error);
  if (!error) return;
  fail(error, "send ", std::to_string(data.size()), " bytes ",
       receiver.size() != 0 ? "to " + receiver.toString()
                            : "on the UDP socket for " + Socket::describe(own.get()));
}

Endpoint UdpSocket::peerAddress() const noexcept {
  Endpoint peer;
  socklen_t size = Endpoint::capacity;
  if (const auto own = socket()) {
    own->withDescriptor([&](int descriptor) {
      return systemCall(SYS_getpeername, descriptor, peer.data(), &size);
    });
  }
  return peer;
}

}  // namespace weft
