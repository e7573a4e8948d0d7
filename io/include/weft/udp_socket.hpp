#pragma once

#include <weft/stream.hpp>

namespace weft {

struct Datagram {
  std::size_t size = 0;    ///< The bytes in the buffer, which may be none.
  bool truncated = false;  ///< It was longer than the buffer, and the rest is gone.
  Endpoint sender;
};

class WEFT_API UdpSocket : public SocketBase {
 public:
  UdpSocket() noexcept = default;

  /// As `TcpListener::bind`.
  static UdpSocket bind(std::string_view address, BindOptions options = {});
  static UdpSocket bind(std::string_view address, BindOptions options, std::error_code& error);
  static UdpSocket bind(std::string_view address, std::error_code& error) {
    return bind(address, {}, error);
  }

  /// A socket that talks to one peer: the first of the name's addresses to which there is a route.
  /// If nothing listens there, a later call may fail with `std::errc::connection_refused`.
  static UdpSocket connect(std::string_view address, Deadline deadline = {});
  static UdpSocket connect(std::string_view address, Deadline deadline, std::error_code& error);
  static UdpSocket connect(std::string_view address, std::error_code& error) {
    return connect(address, {}, error);
  }

  /// Parks until a datagram arrives.
  Datagram receive(ReadBuffer buffer, Deadline deadline = {});
  Datagram receive(ReadBuffer buffer, Deadline deadline, std::error_code& error);
  Datagram receive(ReadBuffer buffer, std::error_code& error) { return receive(buffer, {}, error); }

  /// Parks while the kernel has no buffer space. A datagram goes whole or not at all.
  void sendTo(std::string_view data, const Endpoint& receiver, Deadline deadline = {});
  void sendTo(std::string_view data, const Endpoint& receiver, Deadline deadline,
              std::error_code& error);
  void sendTo(std::string_view data, const Endpoint& receiver, std::error_code& error) {
    sendTo(data, receiver, {}, error);
  }

  /// To the peer of a connected socket.
  void send(std::string_view data, Deadline deadline = {}) { sendTo(data, {}, deadline); }
  void send(std::string_view data, Deadline deadline, std::error_code& error) {
    sendTo(data, {}, deadline, error);
  }
  void send(std::string_view data, std::error_code& error) { send(data, {}, error); }

  /// No address once it is closed, and for a peer, unless it is connected.
  [[nodiscard]] Endpoint localAddress() const noexcept { return boundAddress(); }
  [[nodiscard]] Endpoint peerAddress() const noexcept;
  [[nodiscard]] std::uint16_t port() const noexcept { return localAddress().port(); }

 private:
  using SocketBase::SocketBase;
};

}  // namespace weft
