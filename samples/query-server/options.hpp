#pragma once

#include <map>
#include <variant>

#include "common/server_options.hpp"

namespace query {

struct Options {
  weft::http::ServerOptions server = samples::serverDefaults("127.0.0.1:8081");
  std::string folder = "databases";
  int demos = 4;
  std::map<std::string, unsigned> weights{};
  std::size_t connections = 32;
  std::size_t tenantConnections = 0;  ///< Zero for as many as there are carriers, and at least two.
  std::size_t queue = 1000;
  std::size_t tenantQueue = 64;
  std::chrono::nanoseconds queueDelay = std::chrono::seconds(2);
  std::chrono::nanoseconds timeQuota = std::chrono::seconds(5);
  std::chrono::nanoseconds cpuQuota = std::chrono::seconds(1);
  std::size_t resultBytes = std::size_t{1} << 20;
  std::size_t memoryMebibytes = 256;
};

/// Gives a status in place of options after it has printed the help or an error.
std::variant<Options, samples::ExitStatus> parseOptions(int argc, char** argv);

}  // namespace query
