#include "target.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <stdexcept>

namespace health {
namespace {

struct Scheme {
  std::string_view name;
  Protocol protocol;
  std::string_view usualPort;  // Empty if it has none, and then no path either.
};

constexpr std::array<Scheme, 4> schemes{{{"tcp", Protocol::tcp, ""},
                                         {"udp", Protocol::udp, ""},
                                         {"http", Protocol::http, ":80"},
                                         {"https", Protocol::https, ":443"}}};

void require(bool holds, const std::string& rule) {
  if (!holds) throw std::invalid_argument(rule);
}

Scheme schemeNamed(std::string name) {
  for (char& letter : name)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const auto* found = std::find_if(schemes.begin(), schemes.end(),
                                   [&](const Scheme& scheme) { return scheme.name == name; });
  require(found != schemes.end(), "a URL starts with http://, https://, tcp:// or udp://");
  return *found;
}

weft::HostPort parseAddress(const std::string& text) {
  require(text.find_first_of(" \t,;") == std::string::npos,
          "write one host:port, with no spaces or commas");
  std::error_code error;
  weft::HostPort address = weft::HostPort::parse(text, error);
  require(!error, error.message());
  require(address.port != 0, "port 0 cannot be probed");
  return address;
}

}  // namespace

Target Target::parse(std::string_view text) {
  Target target;
  const std::size_t separator = text.find("://");
  if (separator == std::string_view::npos) {
    target.address = parseAddress(std::string(text));
    target.name = target.address.toString();
    return target;
  }

  const Scheme scheme = schemeNamed(std::string(text.substr(0, separator)));
  const std::string_view rest = text.substr(0, text.find('#')).substr(separator + 3);
  target.protocol = scheme.protocol;
  target.authority = rest.substr(0, rest.find_first_of("/?"));
  const std::string_view path = rest.substr(target.authority.size());
  require(target.authority.find('@') == std::string::npos, "a URL cannot have a user or password");
  const bool hasPort =
      target.authority.find(':') != std::string::npos && !target.authority.ends_with(']');
  target.address = parseAddress(target.authority + std::string(hasPort ? "" : scheme.usualPort));
  require(!scheme.usualPort.empty() || path.empty() || path == "/", "only an HTTP URL has a path");
  require(std::all_of(path.begin(), path.end(), [](char c) { return c > ' ' && c <= '~'; }),
          "write one URL, with any space or other unusual byte in its path as %XX");
  target.path = (path.starts_with('/') ? "" : "/") + std::string(path);
  target.name = std::string(scheme.name) + "://" + std::string(rest);
  return target;
}

}  // namespace health
