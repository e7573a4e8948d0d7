#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace CLI {
class App;
}

namespace web {

struct Limits {
  std::uint32_t headerBytes = 8192;
  std::size_t bodyBytes = 65'536;
  /// Before the first byte of a request.
  std::chrono::nanoseconds idle = std::chrono::seconds(60);
  /// From there to its last, and again for the response.
  std::chrono::nanoseconds transfer = std::chrono::seconds(10);
};

struct ServerOptions {
  std::string address;
  Limits limits{};
  std::string certificateFile{};  ///< Empty for plain HTTP.
  std::string keyFile{};
};

enum class ExitStatus { success = 0, failure = 1, badInput = 2 };

void addSeconds(CLI::App& app, const std::string& name, std::chrono::nanoseconds& length,
                const std::string& meaning);

/// Adds the server's options to those that `app` has, and parses. `check` may throw
/// `CLI::ValidationError`. Gives a status if it has printed the help or an error.
std::optional<ExitStatus> parseWithServerOptions(CLI::App& app, ServerOptions& options, int argc,
                                                 char** argv, const std::function<void()>& check);

}  // namespace web
