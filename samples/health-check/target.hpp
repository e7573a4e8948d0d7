#pragma once

#include <string>
#include <weft/host_port.hpp>

namespace health {

enum class Protocol { tcp, udp, http, https };

struct Target {
  /// Takes `host:port`, or a URL of one of the protocols. Throws `std::invalid_argument`, which
  /// says what is wrong.
  static Target parse(std::string_view text);

  std::string name;  ///< For the report.
  Protocol protocol = Protocol::tcp;
  weft::HostPort address;
  // For HTTP.
  std::string authority;
  std::string path;
};

}  // namespace health
