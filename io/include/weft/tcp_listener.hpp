#pragma once

#include <cstdint>
#include <weft/tcp_stream.hpp>

namespace weft {

/// A listening TCP socket. The connections that it accepts have its options.
class WEFT_API TcpListener : public SocketBase {
 public:
  TcpListener() noexcept = default;

  /// Port 0 asks the kernel for a free one. A name binds the first of its addresses that is this
  /// machine's. `SO_REUSEADDR` is on, and the backlog is as long as the system allows.
  static TcpListener bind(std::string_view address, BindOptions options = {});
  static TcpListener bind(std::string_view address, BindOptions options, std::error_code& error);
  static TcpListener bind(std::string_view address, std::error_code& error) {
    return bind(address, {}, error);
  }

  /// What was bound, also after `close`.
  [[nodiscard]] Endpoint localAddress() const noexcept { return knownAddress(); }
  [[nodiscard]] std::uint16_t port() const noexcept { return localAddress().port(); }

  /// Parks until a connection arrives. When descriptors have run out it fails with
  /// `std::errc::too_many_files_open`, and the connection waits for a later call.
  TcpStream accept(Deadline deadline = {});
  TcpStream accept(Deadline deadline, std::error_code& error);
  TcpStream accept(std::error_code& error) { return accept({}, error); }

 private:
  using SocketBase::SocketBase;
};

}  // namespace weft
