#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <iostream>
#include <string_view>
#include <system_error>

inline constexpr std::string_view reply = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

inline int listenAndSayWhere() {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int on = 1;
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  auto* raw = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
      bind(listener, raw, size) != 0 || listen(listener, SOMAXCONN) != 0 ||
      getsockname(listener, raw, &size) != 0) {
    throw std::system_error(errno, std::generic_category(), "listen");
  }
  std::cout << "port " << ntohs(address.sin_port) << std::endl;
  return listener;
}
