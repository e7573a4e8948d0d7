#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <system_error>
#include <weft/detail/export.hpp>

namespace weft {

/// An address as the socket calls take it: `192.0.2.1:80`, `[2001:db8::1]:80` or `example.org:80`.
struct WEFT_API HostPort {
  /// Checks the form only, and looks up no name. The error's message says what is wrong, and the
  /// error equals `std::errc::invalid_argument`.
  static HostPort parse(std::string_view text);
  static HostPort parse(std::string_view text, std::error_code& error);

  [[nodiscard]] std::string toString() const;

  std::string host;  ///< Without brackets.
  std::uint16_t port = 0;
};

}  // namespace weft
