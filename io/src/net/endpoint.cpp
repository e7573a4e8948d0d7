#include <arpa/inet.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <weft/endpoint.hpp>

namespace weft {
namespace {

// An IPv4 address has its family and its port in the same places.
sockaddr_in6 asIpv6(const Endpoint& endpoint) noexcept {
  return std::bit_cast<sockaddr_in6>(endpoint);
}

template <class Address>
Endpoint endpointOf(const Address& address) noexcept {
  return {reinterpret_cast<const sockaddr&>(address), sizeof address};
}

}  // namespace

Endpoint::Endpoint(const sockaddr& address, unsigned size) noexcept {
  std::memcpy(bytes_.data(), &address, std::min(size, capacity));
}

std::optional<Endpoint> Endpoint::fromNumeric(const HostPort& address) noexcept {
  if (in_addr v4{}; inet_pton(AF_INET, address.host.c_str(), &v4) == 1) {
    return endpointOf(sockaddr_in{AF_INET, htons(address.port), v4, {}});
  }
  if (in6_addr v6{}; inet_pton(AF_INET6, address.host.c_str(), &v6) == 1) {
    return endpointOf(sockaddr_in6{AF_INET6, htons(address.port), 0, v6, 0});
  }
  return std::nullopt;
}

int Endpoint::family() const noexcept { return asIpv6(*this).sin6_family; }

bool Endpoint::isIpv6() const noexcept { return family() == AF_INET6; }

std::uint16_t Endpoint::port() const noexcept { return ntohs(asIpv6(*this).sin6_port); }

unsigned Endpoint::size() const noexcept {
  return isIpv6() ? sizeof(sockaddr_in6) : family() == AF_INET ? sizeof(sockaddr_in) : 0;
}

std::string Endpoint::host() const {
  if (size() == 0) return {};
  std::array<char, INET6_ADDRSTRLEN> text{};
  const std::size_t at =
      isIpv6() ? offsetof(sockaddr_in6, sin6_addr) : offsetof(sockaddr_in, sin_addr);
  inet_ntop(family(), &bytes_[at], text.data(), text.size());
  const std::uint32_t zone = isIpv6() ? asIpv6(*this).sin6_scope_id : 0;
  return text.data() + (zone != 0 ? '%' + std::to_string(zone) : "");
}

std::string Endpoint::toString() const {
  return size() == 0 ? "no address" : HostPort{host(), port()}.toString();
}

}  // namespace weft
