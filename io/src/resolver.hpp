#pragma once

#include <string_view>
#include <system_error>
#include <vector>
#include <weft/deadline.hpp>

#include "socket_address.hpp"

namespace weft::detail {

/// The addresses of `host:port`, in the order to try them: at least one, unless `error` is set.
/// A name is looked up on the blocking pool. Starts the runtime, and throws `Cancelled`.
std::vector<SocketAddress> resolve(std::string_view address, Deadline deadline,
                                   std::error_code& error);

}  // namespace weft::detail
