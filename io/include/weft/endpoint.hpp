#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>
#include <weft/deadline.hpp>
#include <weft/host_port.hpp>

struct sockaddr;

namespace weft {

/// An IPv4 or IPv6 address and a port.
class WEFT_API Endpoint {
 public:
  /// The most bytes that `data` holds.
  static constexpr unsigned capacity = 28;

  /// No address.
  Endpoint() noexcept = default;
  Endpoint(const sockaddr& address, unsigned size) noexcept;

  /// Empty if the host is a name, or has an IPv6 zone.
  static std::optional<Endpoint> fromNumeric(const HostPort& address) noexcept;

  /// The addresses of `host:port`, in the order to try them: at least one, unless it fails. Parks
  /// while a name is looked up. Errors and deadlines are as for `Stream`.
  static std::vector<Endpoint> resolve(std::string_view address, Deadline deadline = {});
  static std::vector<Endpoint> resolve(std::string_view address, Deadline deadline,
                                       std::error_code& error);

  /// In numbers, without brackets, and with the zone if it has one.
  [[nodiscard]] std::string host() const;
  [[nodiscard]] std::uint16_t port() const noexcept;
  [[nodiscard]] bool isIpv6() const noexcept;
  /// In the form that `connect` and `bind` take.
  [[nodiscard]] std::string toString() const;

  // As the kernel takes it.
  [[nodiscard]] int family() const noexcept;
  [[nodiscard]] sockaddr* data() noexcept { return reinterpret_cast<sockaddr*>(bytes_.data()); }
  [[nodiscard]] const sockaddr* data() const noexcept {
    return reinterpret_cast<const sockaddr*>(bytes_.data());
  }
  [[nodiscard]] unsigned size() const noexcept;

  bool operator==(const Endpoint&) const noexcept = default;

 private:
  alignas(std::uint32_t) std::array<std::byte, capacity> bytes_{};
};

}  // namespace weft
