#pragma once

#include <memory>
#include <span>
#include <system_error>

#include "socket.hpp"

namespace weft::detail {

/// Connects over TCP to whichever of a name's addresses answers first. `peers` is in the resolver's
/// order of preference, and must not be empty. On failure it returns null, and `error` is the first
/// that any address gave, or `timed_out`. Throws `Cancelled`.
std::shared_ptr<Socket> connectToAny(std::span<const Endpoint> peers, Deadline deadline,
                                     std::error_code& error);

}  // namespace weft::detail
