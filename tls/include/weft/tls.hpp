#pragma once

// TLS on OpenSSL. It is the optional library `weft-tls`, and so is not part of <weft/weft.hpp>.

#include <string>
#include <vector>
#include <weft/tcp_stream.hpp>

struct ssl_ctx_st;

namespace weft {

/// Files are in PEM form.
struct TlsClientOptions {
  /// The authorities to trust, in place of the system's.
  std::string caFile{};
  /// For a server that asks who the client is: its chain, and a key that has no passphrase.
  std::string certificateFile{};
  std::string keyFile{};
  /// For ALPN, the most wanted first.
  std::vector<std::string> protocols{};
  /// Without it, anyone on the path can pose as the server.
  bool verifyServer = true;
};

struct TlsServerOptions {
  /// Its own certificate first, and then any that lead to the authority.
  std::string certificateFile;
  /// It has no passphrase.
  std::string keyFile;
  /// If set, each client must have a certificate from one of these authorities.
  std::string clientCaFile{};
  /// For ALPN, the most wanted first. A client that offers only others is refused.
  std::vector<std::string> protocols{};
};

/// The settings for any number of connections, with TLS 1.2 as the oldest version. It is costly to
/// make and cheap to copy. Making one throws `std::system_error` naming the file that is at fault,
/// and `std::invalid_argument`.
class WEFT_API TlsContext {
 public:
  /// OpenSSL's `SSL_CTX`, for further settings before the first connection.
  [[nodiscard]] ssl_ctx_st* nativeHandle() const noexcept;

  struct State;

 protected:
  explicit TlsContext(std::shared_ptr<State> state) noexcept : state_(std::move(state)) {}

 private:
  friend class TlsStream;

  std::shared_ptr<State> state_;
};

class WEFT_API TlsClientContext : public TlsContext {
 public:
  explicit TlsClientContext(const TlsClientOptions& options = {});
};

class WEFT_API TlsServerContext : public TlsContext {
 public:
  explicit TlsServerContext(const TlsServerOptions& options);
};

/// A stream inside TLS. One thread may read while another writes.
///
/// If the peer closes without TLS's own farewell, the data may have been cut short, and a read
/// fails with `IoError::unexpectedEnd`. After a write has timed out or been cancelled, up to 16 KiB
/// of what it counts as sent go out with the next write, which may be empty, or with
/// `shutdownWrite`.
class WEFT_API TlsStream : public Stream {
 public:
  TlsStream() noexcept = default;

  /// Connects as `TcpStream` does and shakes hands, all by the deadline. The server's certificate
  /// must be for the host in `address`.
  static TlsStream connect(std::string_view address, const TlsClientContext& context,
                           Deadline deadline = {});
  static TlsStream connect(std::string_view address, const TlsClientContext& context,
                           Deadline deadline, std::error_code& error);

  /// Shakes hands on a stream that is already connected. `host` is a name or an IP address, with no
  /// port. A failure closes the stream.
  static TlsStream connect(Stream stream, std::string_view host, const TlsClientContext& context,
                           Deadline deadline = {});
  static TlsStream connect(Stream stream, std::string_view host, const TlsClientContext& context,
                           Deadline deadline, std::error_code& error);

  /// The server's side of that. Call it on the connection's own thread, and with a deadline.
  static TlsStream accept(Stream stream, const TlsServerContext& context, Deadline deadline = {});
  static TlsStream accept(Stream stream, const TlsServerContext& context, Deadline deadline,
                          std::error_code& error);

  /// What ALPN has chosen, or nothing.
  [[nodiscard]] std::string protocol() const;
  /// The subject of the peer's certificate, such as `CN=example.org`, or nothing.
  [[nodiscard]] std::string peerSubject() const;

  /// As for a `TcpStream`, and no address on a Unix socket.
  [[nodiscard]] Endpoint peerAddress() const noexcept { return knownAddress(); }
  [[nodiscard]] Endpoint localAddress() const noexcept { return boundAddress(); }

 private:
  explicit TlsStream(std::shared_ptr<detail::Transport> session) noexcept
      : Stream(std::move(session)) {}

  static TlsStream shakeHands(Stream stream, const TlsContext& context,
                              std::optional<std::string_view> server, Deadline deadline,
                              std::error_code& error);
};

}  // namespace weft
