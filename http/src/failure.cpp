// How a failure is told: to the client as a response, and to the program's error handler.

#include "failure.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <weft/http/response.hpp>
#include <weft/virtual_thread.hpp>

namespace weft {

void detail::reportHttpFailure(std::string_view origin) {
  const Uncancellable isReported;
  startVirtual(origin, [error = std::current_exception()] {
    std::rethrow_exception(error);
  }).join();
}

http::Response http::failure(Status status, std::string_view message) {
  const std::string quoted =
      nlohmann::json(message).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  return json("{\"error\":" + quoted + "}\n", status);
}

http::Response http::unavailable(std::string_view message, Duration retryAfter) {
  Response response = failure(Status::serviceUnavailable, message);
  const auto wait = std::chrono::ceil<std::chrono::seconds>(retryAfter.nanoseconds());
  response.headers.add("Retry-After", std::to_string(std::max<long>(wait.count(), 1)));
  return response;
}

}  // namespace weft
