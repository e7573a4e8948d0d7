#pragma once

#include <functional>
#include <optional>
#include <string>
#include <weft/http/server.hpp>

namespace CLI {
class App;
}

namespace samples {

enum class ExitStatus { success = 0, failure = 1, badInput = 2 };

/// The library's limits on handlers and on a stop are off. Each sample bounds its own work by an
/// option, which may be longer than those.
weft::http::ServerOptions serverDefaults(std::string address, std::uint64_t maxBody = 65'536);

/// Adds the server's options to those that `app` has, and parses. `check` may throw
/// `CLI::ValidationError`. Gives a status if it has printed the help or an error.
std::optional<ExitStatus> parseWithServerOptions(CLI::App& app, weft::http::ServerOptions& options,
                                                 int argc, char** argv,
                                                 const std::function<void()>& check);

}  // namespace samples
