#pragma once

#include <cstdint>
#include <weft/tcp_stream.hpp>

namespace weft {

/// A listening TCP socket, closed by its destructor. Errors, deadlines and threads are as for
/// `TcpStream`.
class WEFT_API TcpListener {
 public:
  /// Not open: `accept` fails with `std::errc::bad_file_descriptor`.
  TcpListener() noexcept = default;
  TcpListener(TcpListener&&) noexcept = default;
  TcpListener& operator=(TcpListener&& other) noexcept;
  ~TcpListener() { close(); }

  /// Port 0 asks the kernel for a free one. A name binds the first of its addresses that is this
  /// machine's. `SO_REUSEADDR` is on, and the backlog is as long as the system allows.
  static TcpListener bind(std::string_view address);
  static TcpListener bind(std::string_view address, std::error_code& error);

  /// The port that was bound, also after `close`.
  [[nodiscard]] std::uint16_t port() const noexcept;

  /// Parks until a connection arrives. When descriptors have run out it fails with
  /// `std::errc::too_many_files_open`, and the connection waits for a later call.
  TcpStream accept(Deadline deadline = {});
  TcpStream accept(Deadline deadline, std::error_code& error);
  TcpStream accept(std::error_code& error) { return accept({}, error); }

  /// Fails parked and later calls with `std::errc::bad_file_descriptor`. Does not wait.
  void close() noexcept;
  [[nodiscard]] bool isOpen() const noexcept { return nativeHandle() >= 0; }

  /// The non-blocking descriptor, for `setsockopt` and the like; -1 once closed.
  [[nodiscard]] int nativeHandle() const noexcept;

 private:
  std::shared_ptr<detail::Socket> socket_;
};

}  // namespace weft
