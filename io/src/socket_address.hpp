#pragma once

#include <netinet/in.h>

#include <optional>
#include <weft/host_port.hpp>

namespace weft::detail {

/// An IPv4 or IPv6 address and port, as the kernel takes them.
class SocketAddress {
 public:
  static constexpr socklen_t capacity = sizeof(sockaddr_in6);

  /// Empty if the host is a name, or has an IPv6 zone.
  static std::optional<SocketAddress> fromNumeric(const HostPort& address) noexcept;
  static SocketAddress from(const sockaddr& address, socklen_t size) noexcept;
  static SocketAddress localOf(int socket) noexcept;

  [[nodiscard]] int family() const noexcept { return storage_.v6.sin6_family; }
  [[nodiscard]] std::uint16_t port() const noexcept { return ntohs(storage_.v6.sin6_port); }
  [[nodiscard]] void* data() noexcept { return &storage_; }
  [[nodiscard]] const void* data() const noexcept { return &storage_; }
  [[nodiscard]] socklen_t size() const noexcept {
    return family() == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  }
  [[nodiscard]] std::string toString() const;
  [[nodiscard]] bool operator==(const SocketAddress& other) const noexcept;

 private:
  union {
    sockaddr_in6 v6;
    sockaddr_in v4;
  } storage_{};
};

}  // namespace weft::detail
