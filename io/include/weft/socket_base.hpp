#pragma once

#include <memory>
#include <system_error>
#include <type_traits>
#include <weft/endpoint.hpp>
#include <weft/socket_option.hpp>

namespace weft {

class SocketBase;

namespace detail {
class Socket;
class Transport;
/// Null for an empty socket. It lives as long as the socket, wherever that is moved.
inline Transport* transportOf(const SocketBase& socket) noexcept;

}  // namespace detail

/// What all sockets have in common. One is closed by its destructor, and any threads may call it at
/// the same time. One that was made empty, moved from or closed fails each call with
/// `std::errc::bad_file_descriptor`.
///
/// A failure throws `std::system_error` naming the operation and the address, or sets `error`.
/// A deadline gives `std::errc::timed_out`. Both forms throw `Cancelled`. A timeout or a
/// cancellation fails that call alone: the socket stays usable, and no bytes are lost.
class WEFT_API SocketBase {
 public:
  /// Fails parked and later calls. Does not wait.
  void close() noexcept;
  [[nodiscard]] bool isOpen() const noexcept { return nativeHandle() >= 0; }

  template <class Value>
  void setOption(SocketOption<Value> option, std::type_identity_t<Value> value) {
    setInteger({option.level, option.number, option.name}, integerOf(value), nullptr);
  }
  template <class Value>
  void setOption(SocketOption<Value> option, std::type_identity_t<Value> value,
                 std::error_code& error) {
    setInteger({option.level, option.number, option.name}, integerOf(value), &error);
  }
  template <class Value>
  [[nodiscard]] Value getOption(SocketOption<Value> option) const {
    return static_cast<Value>(getInteger({option.level, option.number, option.name}, nullptr));
  }
  template <class Value>
  [[nodiscard]] Value getOption(SocketOption<Value> option, std::error_code& error) const {
    return static_cast<Value>(getInteger({option.level, option.number, option.name}, &error));
  }

  /// The non-blocking descriptor, for calls that Weft lacks; -1 once closed.
  [[nodiscard]] int nativeHandle() const noexcept;

 protected:
  SocketBase() noexcept = default;
  explicit SocketBase(std::shared_ptr<detail::Transport> transport) noexcept
      : transport_(std::move(transport)) {}
  SocketBase(SocketBase&&) noexcept = default;
  SocketBase& operator=(SocketBase&& other) noexcept;
  ~SocketBase() { close(); }

  // A call works on its own reference, so that it ends cleanly even if another thread destroys this
  // object while it is parked.
  [[nodiscard]] std::shared_ptr<detail::Transport> transport() const noexcept { return transport_; }
  [[nodiscard]] std::shared_ptr<detail::Socket> socket() const noexcept;

  /// The one that it was made with: a connection's peer, or else its own.
  [[nodiscard]] Endpoint knownAddress() const noexcept;
  [[nodiscard]] Endpoint boundAddress() const noexcept;

 private:
  friend detail::Transport* detail::transportOf(const SocketBase& socket) noexcept;

  template <class Value>
  static long integerOf(Value value) noexcept {
    if constexpr (std::is_integral_v<Value>) {
      return value;
    } else {
      return value.count();
    }
  }

  void setInteger(SocketOption<int> option, long value, std::error_code* error);
  int getInteger(SocketOption<int> option, std::error_code* error) const;

  std::shared_ptr<detail::Transport> transport_;
};

inline detail::Transport* detail::transportOf(const SocketBase& socket) noexcept {
  return socket.transport_.get();
}

}  // namespace weft
