#pragma once

#include <memory>
#include <weft/socket_option.hpp>

#include "socket.hpp"

namespace weft::detail {

/// A socket on the first of the addresses of `host:port` that is this machine's, or null. One of
/// the type SOCK_STREAM also listens.
std::shared_ptr<Socket> bindSocket(std::string_view address, int type, BindOptions options,
                                   std::error_code& error);

}  // namespace weft::detail
