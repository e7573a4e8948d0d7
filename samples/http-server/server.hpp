#pragma once

#include "messages.hpp"
#include "server_options.hpp"

namespace web {

/// Prints where it listens, and gives each connection a virtual thread. After SIGTERM or SIGINT it
/// answers the requests that have begun, and returns.
void serveUntilSignalled(const ServerOptions& options, const Handler& handler);

}  // namespace web
