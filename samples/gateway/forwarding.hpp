#pragma once

// What becomes of a request on its way to a backend, and of the response on its way back.

#include <string>
#include <weft/http/request.hpp>
#include <weft/http/response.hpp>

#include "backend.hpp"

namespace gateway {

std::string forwardedHeader(weft::http::Request& request, const std::string& backendAddress);

/// Reads the response to a request that has been sent. A small body is read by the deadline too.
/// A large one is streamed later, with `readTimeout` for each read. Throws `std::system_error`.
weft::http::Response relayResponse(Loan upstream, bool forHead, weft::Deadline deadline,
                                   weft::Duration readTimeout);

}  // namespace gateway
