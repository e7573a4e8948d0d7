#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "common/server_options.hpp"

namespace gateway {

struct Options {
  weft::http::ServerOptions server = samples::serverDefaults("127.0.0.1:8000", 1 << 20);
  std::vector<std::string> backends{};  ///< Each is `host:port`.
  std::size_t connections = 64;         ///< To each backend.
  std::size_t queue = 10'000;           ///< For each backend.
  std::chrono::nanoseconds connectTimeout = std::chrono::seconds(1);
  std::chrono::nanoseconds timeout = std::chrono::seconds(10);
  int retries = 2;
  std::optional<double> rate{};
  std::optional<int> burst{};
  std::string healthPath = "/healthz";
  std::chrono::nanoseconds healthInterval = std::chrono::seconds(1);
  std::chrono::nanoseconds healthTimeout = std::chrono::seconds(2);
};

/// Gives a status in place of options after it has printed the help or an error.
std::variant<Options, samples::ExitStatus> parseOptions(int argc, char** argv);

}  // namespace gateway
