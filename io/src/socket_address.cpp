#include "socket_address.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "sched/src/kernel.hpp"

namespace weft::detail {

std::optional<SocketAddress> SocketAddress::fromNumeric(const HostPort& address) noexcept {
  SocketAddress parsed;
  auto& storage = parsed.storage_;
  if (in_addr v4{}; inet_pton(AF_INET, address.host.c_str(), &v4) == 1) {
    storage.v4 = {AF_INET, htons(address.port), v4, {}};
  } else if (in6_addr v6{}; inet_pton(AF_INET6, address.host.c_str(), &v6) == 1) {
    storage.v6 = {AF_INET6, htons(address.port), 0, v6, 0};
  } else {
    return std::nullopt;
  }
  return parsed;
}

SocketAddress SocketAddress::from(const sockaddr& address, socklen_t size) noexcept {
  SocketAddress copy;
  std::memcpy(copy.data(), &address, std::min(size, capacity));
  return copy;
}

SocketAddress SocketAddress::localOf(int socket) noexcept {
  SocketAddress local;
  socklen_t size = capacity;
  systemCall(SYS_getsockname, socket, local.data(), &size);
  return local;
}

std::string SocketAddress::toString() const {
  std::array<char, INET6_ADDRSTRLEN> host{};
  const void* bytes = &storage_.v6.sin6_addr;
  if (family() == AF_INET) bytes = &storage_.v4.sin_addr;
  inet_ntop(family(), bytes, host.data(), host.size());
  return HostPort{host.data(), port()}.toString();
}

bool SocketAddress::operator==(const SocketAddress& other) const noexcept {
  return family() == other.family() && std::memcmp(data(), other.data(), size()) == 0;
}

}  // namespace weft::detail
