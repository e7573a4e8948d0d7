#pragma once

// An HTTP/1.1 server. It is the optional library `weft-http`, and so is not part of
// <weft/weft.hpp>.

#include <weft/http/headers.hpp>
#include <weft/http/request.hpp>
#include <weft/http/response.hpp>
#include <weft/http/router.hpp>
#include <weft/http/server.hpp>
