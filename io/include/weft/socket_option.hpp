#pragma once

#include <chrono>
#include <weft/detail/export.hpp>

namespace weft {

/// One of `setsockopt`'s integer options, whose value is a `Value`. Any other is made in the same
/// way: `SocketOption<bool>{IPPROTO_TCP, TCP_CORK, "TCP_CORK"}`.
template <class Value>
struct SocketOption {
  int level;
  int number;
  const char* name;  ///< For messages.
};

namespace option {

extern WEFT_API const SocketOption<bool> noDelay;
extern WEFT_API const SocketOption<bool> keepAlive;
/// How long a connection is quiet before the first probe, and then between probes.
extern WEFT_API const SocketOption<std::chrono::seconds> keepAliveIdle;
extern WEFT_API const SocketOption<std::chrono::seconds> keepAliveInterval;
extern WEFT_API const SocketOption<int> keepAliveProbes;
/// How long sent bytes may go unacknowledged before the connection fails.
extern WEFT_API const SocketOption<std::chrono::milliseconds> userTimeout;
/// In bytes. The kernel doubles the value that is set.
extern WEFT_API const SocketOption<int> receiveBuffer;
extern WEFT_API const SocketOption<int> sendBuffer;
extern WEFT_API const SocketOption<bool> broadcast;

}  // namespace option

/// The options that must be set before a socket is bound.
struct BindOptions {
  /// Lets several sockets of one user share the port.
  bool reusePort = false;
  /// Keeps `[::]` from taking IPv4 as well.
  bool ipv6Only = false;
};

}  // namespace weft
