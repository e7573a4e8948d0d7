#include <netinet/in.h>
#include <netinet/tcp.h>

#include <weft/socket_base.hpp>

#include "socket.hpp"

namespace weft {

using namespace detail;

const SocketOption<bool> option::noDelay{IPPROTO_TCP, TCP_NODELAY, "TCP_NODELAY"};
const SocketOption<bool> option::keepAlive{SOL_SOCKET, SO_KEEPALIVE, "SO_KEEPALIVE"};
const SocketOption<std::chrono::seconds> option::keepAliveIdle{IPPROTO_TCP, TCP_KEEPIDLE,
                                                               "TCP_KEEPIDLE"};
const SocketOption<std::chrono::seconds> option::keepAliveInterval{IPPROTO_TCP, TCP_KEEPINTVL,
                                                                   "TCP_KEEPINTVL"};
const SocketOption<int> option::keepAliveProbes{IPPROTO_TCP, TCP_KEEPCNT, "TCP_KEEPCNT"};
const SocketOption<std::chrono::milliseconds> option::userTimeout{IPPROTO_TCP, TCP_USER_TIMEOUT,
                                                                  "TCP_USER_TIMEOUT"};
const SocketOption<int> option::receiveBuffer{SOL_SOCKET, SO_RCVBUF, "SO_RCVBUF"};
const SocketOption<int> option::sendBuffer{SOL_SOCKET, SO_SNDBUF, "SO_SNDBUF"};
const SocketOption<bool> option::broadcast{SOL_SOCKET, SO_BROADCAST, "SO_BROADCAST"};

SocketBase& SocketBase::operator=(SocketBase&& other) noexcept {
  if (this != &other) {
    close();
    transport_ = std::move(other.transport_);
  }
  return *this;
}

void SocketBase::close() noexcept {
  // A thread that this wakes may destroy the object.
  if (const std::shared_ptr<Transport> own = transport_) own->close();
}

std::shared_ptr<Socket> SocketBase::socket() const noexcept {
  return {transport_, transport_ ? &transport_->socket() : nullptr};
}

int SocketBase::nativeHandle() const noexcept {
  return transport_ ? transport_->socket().descriptor() : -1;
}

Endpoint SocketBase::knownAddress() const noexcept {
  const auto* known = transport_ ? std::get_if<Endpoint>(&transport_->socket().address()) : nullptr;
  return known ? *known : Endpoint();
}

Endpoint SocketBase::boundAddress() const noexcept {
  Endpoint local;
  if (!transport_ || knownAddress().size() == 0) return local;
  transport_->socket().withDescriptor([&](int own) {
    local = Socket::localAddressOf(own);
    return 0;
  });
  return local;
}

void SocketBase::setInteger(SocketOption<int> option, long value, std::error_code* error) {
  const auto narrow = static_cast<int>(value);
  auto set = [&](int own) {
    if (narrow != value) return long{-EINVAL};
    return systemCall(SYS_setsockopt, own, option.level, option.number, &narrow, sizeof narrow);
  };
  const std::error_code failure =
      errorIfNegative(transport_ ? transport_->socket().withDescriptor(set) : -EBADF);
  if (error) {
    *error = failure;
  } else if (failure) {
    fail(failure, "set ", option.name, " to ", std::to_string(value), " on ",
         Socket::describe(transport_.get()));
  }
}

int SocketBase::getInteger(SocketOption<int> option, std::error_code* error) const {
  int value = 0;
  socklen_t size = sizeof value;
  auto get = [&](int own) {
    return systemCall(SYS_getsockopt, own, option.level, option.number, &value, &size);
  };
  const std::error_code failure =
      errorIfNegative(transport_ ? transport_->socket().withDescriptor(get) : -EBADF);
  if (error) {
    *error = failure;
  } else if (failure) {
    fail(failure, "get ", option.name, " of ", Socket::describe(transport_.get()));
  }
  return value;
}

}  // namespace weft
