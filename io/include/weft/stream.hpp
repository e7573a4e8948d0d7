#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <weft/io_error.hpp>
#include <weft/socket_base.hpp>

namespace weft {

/// A buffer to read into: a span of `char` or `std::byte`, or anything that makes one.
class ReadBuffer : public std::span<char> {
 public:
  using std::span<char>::span;

  // NOLINTBEGIN(bugprone-forwarding-reference-overload): a copy comes out the same either way.
  template <class Chars>
  requires std::is_convertible_v<Chars, std::span<char>> ReadBuffer(Chars&& chars)
      : span(std::forward<Chars>(chars)) {}

  template <class Bytes>
  requires std::is_convertible_v<Bytes, std::span<std::byte>> ReadBuffer(Bytes&& bytes)
      : ReadBuffer(asChars(std::forward<Bytes>(bytes))) {}
  // NOLINTEND(bugprone-forwarding-reference-overload)

  ReadBuffer(std::byte* bytes, std::size_t size) noexcept : ReadBuffer(asChars({bytes, size})) {}
  ReadBuffer(std::byte* begin, std::byte* end) noexcept : ReadBuffer(asChars({begin, end})) {}

 private:
  static std::span<char> asChars(std::span<std::byte> bytes) noexcept {
    return {reinterpret_cast<char*>(bytes.data()), bytes.size()};
  }
};

/// A connection of any kind: a `TcpStream`, `UnixStream` or `TlsStream` can be moved into one.
/// Errors, deadlines and threads are as `SocketBase` says.
class WEFT_API Stream : public SocketBase {
 public:
  Stream() noexcept = default;

  /// Parks until there is at least one byte. Returns 0 at the end of the stream.
  std::size_t read(ReadBuffer buffer, Deadline deadline = {});
  std::size_t read(ReadBuffer buffer, Deadline deadline, std::error_code& error);
  std::size_t read(ReadBuffer buffer, std::error_code& error) { return read(buffer, {}, error); }

  /// Parks until the buffer is full, and returns how much it has read. If the stream ends first,
  /// that is `IoError::unexpectedEnd`. Throws `ReadError` and `ReadCancelled`, which tell the same.
  std::size_t readExact(ReadBuffer buffer, Deadline deadline = {});
  std::size_t readExact(ReadBuffer buffer, Deadline deadline, std::error_code& error);
  std::size_t readExact(ReadBuffer buffer, std::error_code& error) {
    return readExact(buffer, {}, error);
  }

  /// Parks until the kernel has all of `data`, and returns how much it has. Throws `WriteError` and
  /// `WriteCancelled`, which tell the same. Concurrent calls do not interleave. Never raises
  /// SIGPIPE.
  std::size_t writeAll(std::string_view data, Deadline deadline = {}) {
    return writeParts({&data, 1}, deadline);
  }
  std::size_t writeAll(std::string_view data, Deadline deadline, std::error_code& error) {
    return writeParts({&data, 1}, deadline, error);
  }
  std::size_t writeAll(std::string_view data, std::error_code& error) {
    return writeAll(data, {}, error);
  }

  /// `writeAll` of several parts as one, without copying them together.
  std::size_t writeParts(std::span<const std::string_view> parts, Deadline deadline = {});
  std::size_t writeParts(std::span<const std::string_view> parts, Deadline deadline,
                         std::error_code& error);
  std::size_t writeParts(std::span<const std::string_view> parts, std::error_code& error) {
    return writeParts(parts, {}, error);
  }

  /// The peer reads the end of the stream after what has been written. Reading goes on. It waits
  /// only on a `TlsStream`.
  void shutdownWrite(Deadline deadline = {});
  void shutdownWrite(Deadline deadline, std::error_code& error);
  void shutdownWrite(std::error_code& error) { shutdownWrite({}, error); }

  /// Closes it so that a TCP peer gets an error and not the end of the stream. Bytes that the
  /// kernel has yet to send are dropped.
  void abort() noexcept;

  /// Whether an idle connection can take another request, as a pool asks. It is false if either
  /// side has closed or shut down, if the peer has sent what nobody has read, or if a write is
  /// unfinished. TLS's own messages, such as session tickets, do not count. It never waits, and
  /// takes no data. It cannot see what a `BufferedReader` holds.
  [[nodiscard]] bool isReusable() const noexcept;

  /// The peer, for messages.
  [[nodiscard]] std::string describe() const;

 protected:
  using SocketBase::SocketBase;

 private:
  friend class TlsStream;
};

/// Writes to `to` all that comes from `from` until that ends, and returns how much that was. It
/// shuts nothing down. Throws `WriteError` and `WriteCancelled`, whichever side has failed. Bytes
/// that it had read and could not write are lost.
WEFT_API std::size_t copy(Stream& from, Stream& to, Deadline deadline = {});
WEFT_API std::size_t copy(Stream& from, Stream& to, Deadline deadline, std::error_code& error);
inline std::size_t copy(Stream& from, Stream& to, std::error_code& error) {
  return copy(from, to, {}, error);
}

}  // namespace weft
