#pragma once

// Loopback TCP connections, for the workloads of sockets and of TLS.

#include <netinet/tcp.h>

#include <utility>
#include <weft/tcp_listener.hpp>

#include "tests/support/descriptors.hpp"

namespace everyday {

/// With `TCP_NODELAY`, as Weft's and Go's connections have it.
inline weft::test::Ends tcpDescriptors() {
  weft::test::Ends ends = weft::test::tcpEnds();
  const int on = 1;
  for (const int end : {int{ends.near}, int{ends.far}})
    weft::test::checked(setsockopt(end, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on));
  return ends;
}

inline std::pair<weft::TcpStream, weft::TcpStream> tcpStreams() {
  auto listener = weft::TcpListener::bind("127.0.0.1:0");
  auto near = weft::TcpStream::connect(listener.localAddress().toString());
  return {std::move(near), listener.accept()};
}

}  // namespace everyday
