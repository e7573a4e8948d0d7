#pragma once

#include <weft/stream.hpp>

namespace weft {

class WEFT_API TcpStream : public Stream {
 public:
  TcpStream() noexcept = default;

  /// `address` is as `HostPort` describes. The deadline covers looking up a name and connecting. A
  /// name's addresses are raced as RFC 8305 describes. `TCP_NODELAY` is on.
  static TcpStream connect(std::string_view address, Deadline deadline = {});
  static TcpStream connect(std::string_view address, Deadline deadline, std::error_code& error);
  static TcpStream connect(std::string_view address, std::error_code& error) {
    return connect(address, {}, error);
  }

  /// Also after the connection has ended.
  [[nodiscard]] Endpoint peerAddress() const noexcept { return knownAddress(); }
  /// No address once it is closed.
  [[nodiscard]] Endpoint localAddress() const noexcept { return boundAddress(); }

 private:
  friend class TcpListener;

  explicit TcpStream(std::shared_ptr<detail::Transport> socket) noexcept
      : Stream(std::move(socket)) {}
};

}  // namespace weft
