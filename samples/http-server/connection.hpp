#pragma once

#include <weft/stream.hpp>

#include "messages.hpp"
#include "server_options.hpp"

namespace web {

/// Speaks HTTP/1.1 until the client leaves or breaks a limit. If the thread is cancelled, it
/// finishes the request that has begun.
void serveConnection(weft::Stream& client, const Handler& handler, const Limits& limits);

}  // namespace web
