#include <sys/socket.h>

#include <algorithm>
#include <charconv>
#include <weft/endpoint.hpp>

namespace weft {
namespace {

enum class Flaw { none, noPort, badPort, noHost, bareIpv6, badIpv6, badIpv4, badName, url };

class FlawCategory final : public std::error_category {
 public:
  [[nodiscard]] const char* name() const noexcept override { return "weft.address"; }

  [[nodiscard]] std::string message(int value) const override {
    switch (static_cast<Flaw>(value)) {
      case Flaw::none:
        break;
      case Flaw::noPort:
        return "the port is missing; write host:port";
      case Flaw::badPort:
        return "the port must be a number from 0 to 65535";
      case Flaw::noHost:
        return "the host is missing; write host:port";
      case Flaw::bareIpv6:
        return "too many colons; an IPv6 address goes in brackets, as in [::1]:80";
      case Flaw::badIpv6:
        return "the brackets must hold an IPv6 address";
      case Flaw::badIpv4:
        return "an IPv4 address is four numbers from 0 to 255, with no leading zeros";
      case Flaw::badName:
        return "a host name has at most 253 letters, digits, dots, hyphens and underscores";
      case Flaw::url:
        return "this is a URL; write host:port";
    }
    return "no error";
  }

  [[nodiscard]] std::error_condition default_error_condition(int) const noexcept override {
    return std::errc::invalid_argument;
  }
};

// Never destroyed, so that static destructors can use it.
const std::error_category& flawCategory() {
  static const auto* const category = new FlawCategory;
  return *category;
}

constexpr std::size_t maxHost = 253;

bool isDigitOrDot(char c) { return (c >= '0' && c <= '9') || c == '.'; }

bool isNameCharacter(char c) {
  return isDigitOrDot(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '-' ||
         c == '_';
}

bool isName(std::string_view text) {
  return text.size() <= maxHost && std::all_of(text.begin(), text.end(), isNameCharacter);
}

bool isNumeric(std::string_view host, int family) {
  if (host.size() > maxHost || host.find('\0') != std::string_view::npos) return false;
  const auto address = Endpoint::fromNumeric({std::string(host), 0});
  return address && address->family() == family;
}

// Removes the brackets.
Flaw checkHost(std::string_view& host) {
  if (host.empty()) return Flaw::noHost;
  if (host.starts_with('[')) {
    if (!host.ends_with(']')) return Flaw::badIpv6;
    host = host.substr(1, host.size() - 2);
    const std::size_t zone = host.find('%');
    const bool zoneIsFine = zone == std::string_view::npos || isName(host.substr(zone + 1));
    return zoneIsFine && isNumeric(host.substr(0, zone), AF_INET6) ? Flaw::none : Flaw::badIpv6;
  }
  if (host.find(':') != std::string_view::npos) return Flaw::bareIpv6;
  // The resolver would read 127.1 and 010.0.0.1 as addresses that nobody meant.
  if (std::all_of(host.begin(), host.end(), isDigitOrDot)) {
    return isNumeric(host, AF_INET) ? Flaw::none : Flaw::badIpv4;
  }
  return isName(host) ? Flaw::none : Flaw::badName;
}

Flaw split(std::string_view text, HostPort& parsed) {
  if (text.find("://") != std::string_view::npos) return Flaw::url;
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || text.ends_with(']')) return Flaw::noPort;

  std::string_view host = text.substr(0, colon);
  if (const Flaw flaw = checkHost(host); flaw != Flaw::none) return flaw;
  const std::string_view port = text.substr(colon + 1);
  if (port.empty()) return Flaw::noPort;
  const auto [end, error] = std::from_chars(port.data(), port.data() + port.size(), parsed.port);
  if (error != std::errc() || end != port.data() + port.size()) return Flaw::badPort;
  parsed.host = host;
  return Flaw::none;
}

}  // namespace

HostPort HostPort::parse(std::string_view text, std::error_code& error) {
  HostPort parsed;
  const Flaw flaw = split(text, parsed);
  error = flaw == Flaw::none ? std::error_code()
                             : std::error_code(static_cast<int>(flaw), flawCategory());
  return error ? HostPort() : parsed;
}

HostPort HostPort::parse(std::string_view text) {
  std::error_code error;
  HostPort parsed = parse(text, error);
  if (error) throw std::system_error(error, "weft: address \"" + std::string(text) + '"');
  return parsed;
}

std::string HostPort::toString() const {
  const bool ipv6 = host.find(':') != std::string::npos;
  return (ipv6 ? '[' + host + ']' : host) + ':' + std::to_string(port);
}

}  // namespace weft
