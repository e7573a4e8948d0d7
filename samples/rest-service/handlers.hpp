#pragma once

// clang-format off
#include <utility>  // First: Boost 1.74 uses std::exchange without it.
// clang-format on

#include <boost/beast/http/message.hpp>
#include <boost/beast/http/string_body.hpp>

#include "item_store.hpp"

namespace rest {

namespace http = boost::beast::http;

using Request = http::request<http::string_body>;
using Response = http::response<http::string_body>;

/// The whole API. It blocks, and works the same on any kind of thread.
Response handle(ItemStore& store, const Request& request);

/// With the message in a JSON body.
Response failure(http::status status, const std::string& message);

}  // namespace rest
