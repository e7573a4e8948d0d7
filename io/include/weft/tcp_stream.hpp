#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <weft/cancellation.hpp>
#include <weft/deadline.hpp>

namespace weft {

namespace detail {
class Socket;
}

/// What `writeAll` throws when it fails or times out.
class WEFT_API WriteError : public std::system_error {
 public:
  WriteError(std::error_code error, const std::string& what, std::size_t bytesSent)
      : system_error(error, what), bytesSent_(bytesSent) {}

  [[nodiscard]] std::size_t bytesSent() const noexcept { return bytesSent_; }

 private:
  std::size_t bytesSent_;
};

/// The `Cancelled` that `writeAll` throws.
class WEFT_API WriteCancelled : public Cancelled {
 public:
  WriteCancelled(CancelReason reason, std::size_t bytesSent) noexcept
      : Cancelled(reason), bytesSent_(bytesSent) {}

  [[nodiscard]] std::size_t bytesSent() const noexcept { return bytesSent_; }

 private:
  std::size_t bytesSent_;
};

/// A TCP connection, closed by its destructor. Any threads may call it at the same time.
///
/// A failure throws `std::system_error` naming the operation and the address, or sets `error`.
/// A deadline gives `std::errc::timed_out`. Both forms throw `Cancelled`. A timeout or a
/// cancellation fails that call alone: the connection stays usable, and a read loses no bytes.
class WEFT_API TcpStream {
 public:
  /// Not open: every call fails with `std::errc::bad_file_descriptor`.
  TcpStream() noexcept = default;
  TcpStream(TcpStream&&) noexcept = default;
  TcpStream& operator=(TcpStream&& other) noexcept;
  ~TcpStream() { close(); }

  /// `address` is as `HostPort` describes. The deadline covers looking up a name and trying each of
  /// its addresses in turn. `TCP_NODELAY` is on.
  static TcpStream connect(std::string_view address, Deadline deadline = {});
  static TcpStream connect(std::string_view address, Deadline deadline, std::error_code& error);
  static TcpStream connect(std::string_view address, std::error_code& error) {
    return connect(address, {}, error);
  }

  /// Parks until there is at least one byte. Returns 0 at the end of the stream.
  std::size_t read(std::span<char> buffer, Deadline deadline = {});
  std::size_t read(std::span<char> buffer, Deadline deadline, std::error_code& error);
  std::size_t read(std::span<char> buffer, std::error_code& error) {
    return read(buffer, {}, error);
  }
  std::size_t read(std::span<std::byte> buffer, Deadline deadline = {}) {
    return read(asChars(buffer), deadline);
  }
  std::size_t read(std::span<std::byte> buffer, Deadline deadline, std::error_code& error) {
    return read(asChars(buffer), deadline, error);
  }
  std::size_t read(std::span<std::byte> buffer, std::error_code& error) {
    return read(asChars(buffer), {}, error);
  }

  /// Parks until the kernel has all of `data`, and returns how much it has. Throws `WriteError` and
  /// `WriteCancelled`, which tell the same. Concurrent calls do not interleave. Never raises
  /// SIGPIPE.
  std::size_t writeAll(std::string_view data, Deadline deadline = {});
  std::size_t writeAll(std::string_view data, Deadline deadline, std::error_code& error);
  std::size_t writeAll(std::string_view data, std::error_code& error) {
    return writeAll(data, {}, error);
  }

  /// The peer reads the end of the stream after what has been written. Reading goes on.
  void shutdownWrite();
  void shutdownWrite(std::error_code& error) noexcept;

  /// Fails parked and later calls with `std::errc::bad_file_descriptor`. Does not wait.
  void close() noexcept;
  [[nodiscard]] bool isOpen() const noexcept { return nativeHandle() >= 0; }

  /// The non-blocking descriptor, for `setsockopt` and the like; -1 once closed.
  [[nodiscard]] int nativeHandle() const noexcept;

 private:
  friend class TcpListener;

  explicit TcpStream(std::shared_ptr<detail::Socket> socket) noexcept
      : socket_(std::move(socket)) {}

  static std::span<char> asChars(std::span<std::byte> bytes) noexcept {
    return {reinterpret_cast<char*>(bytes.data()), bytes.size()};
  }

  std::shared_ptr<detail::Socket> socket_;
};

}  // namespace weft
