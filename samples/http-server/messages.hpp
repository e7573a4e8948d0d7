#pragma once

// First: Boost 1.74 uses std::exchange and 1.83 std::uint32_t without their headers.
// clang-format off
#include <cstdint>
#include <utility>
// clang-format on

#include <boost/beast/http/message.hpp>
#include <boost/beast/http/string_body.hpp>
#include <chrono>
#include <functional>

namespace web {

namespace http = boost::beast::http;

using Request = http::request<http::string_body>;
using Response = http::response<http::string_body>;

/// It may block, and throw `Refusal`. Any other exception gives 500.
using Handler = std::function<Response(const Request&)>;

struct Refusal {
  http::status code;
  std::string message;
};

Response answer(http::status code, std::string body, const char* type = "application/json");
/// With the message in a JSON body.
Response failure(http::status code, const std::string& message);
Response notAllowed(const char* allowed);
Response unavailable(const std::string& message, std::chrono::nanoseconds retryAfter);

Response callHandler(const Handler& handler, const Request& request);

}  // namespace web
