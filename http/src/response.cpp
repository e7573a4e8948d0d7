#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>
#include <utility>
#include <weft/http/response.hpp>

namespace weft::http {
namespace {

Response withType(std::string_view type, std::string body, Status status) {
  Response response{.status = status, .body = std::move(body)};
  response.headers.add("Content-Type", type);
  return response;
}

}  // namespace

Response text(std::string body, Status status) {
  return withType("text/plain; charset=utf-8", std::move(body), status);
}

Response json(std::string body, Status status) {
  return withType("application/json", std::move(body), status);
}

Response failure(Status status, std::string_view message) {
  const std::string quoted =
      nlohmann::json(message).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  return json("{\"error\":" + quoted + "}\n", status);
}

Response unavailable(std::string_view message, Duration retryAfter) {
  Response response = failure(Status::serviceUnavailable, message);
  const auto wait = std::chrono::ceil<std::chrono::seconds>(retryAfter.nanoseconds());
  response.headers.add("Retry-After", std::to_string(std::max<long>(wait.count(), 1)));
  return response;
}

}  // namespace weft::http
