#pragma once

// An address is a path of at most 107 bytes, or `@name` for a name that is in no file system.

#include <sys/types.h>

#include <utility>
#include <weft/stream.hpp>

namespace weft {

struct PeerCredentials {
  pid_t process = 0;
  uid_t user = static_cast<uid_t>(-1);
  gid_t group = static_cast<gid_t>(-1);
};

class WEFT_API UnixStream : public Stream {
 public:
  UnixStream() noexcept = default;

  /// Parks while the listener's queue is full.
  static UnixStream connect(std::string_view path, Deadline deadline = {});
  static UnixStream connect(std::string_view path, Deadline deadline, std::error_code& error);
  static UnixStream connect(std::string_view path, std::error_code& error) {
    return connect(path, {}, error);
  }

  /// Two that are connected to each other.
  static std::pair<UnixStream, UnixStream> pair();
  static std::pair<UnixStream, UnixStream> pair(std::error_code& error);

  /// The listener's address, at both ends. Empty for a pair.
  [[nodiscard]] std::string path() const;

  /// Who the peer was when it connected or began to listen.
  [[nodiscard]] PeerCredentials peerCredentials() const;
  [[nodiscard]] PeerCredentials peerCredentials(std::error_code& error) const noexcept;

 private:
  friend class UnixListener;

  explicit UnixStream(std::shared_ptr<detail::Transport> socket) noexcept
      : Stream(std::move(socket)) {}
};

class WEFT_API UnixListener : public SocketBase {
 public:
  UnixListener() noexcept = default;

  /// Replaces a socket at `path` on which nothing listens any more, and no other kind of file. The
  /// path stays when the listener is closed.
  static UnixListener bind(std::string_view path);
  static UnixListener bind(std::string_view path, std::error_code& error);

  [[nodiscard]] std::string path() const;

  /// As `TcpListener::accept`.
  UnixStream accept(Deadline deadline = {});
  UnixStream accept(Deadline deadline, std::error_code& error);
  UnixStream accept(std::error_code& error) { return accept({}, error); }

 private:
  using SocketBase::SocketBase;
};

}  // namespace weft
