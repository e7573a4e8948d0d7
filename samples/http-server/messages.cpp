#include "messages.hpp"

#include <iostream>
#include <nlohmann/json.hpp>

namespace web {

using http::status;

Response answer(status code, std::string body, const char* type) {
  Response response(code, 11, std::move(body));
  response.set(http::field::content_type, type);
  return response;
}

Response failure(status code, const std::string& message) {
  const nlohmann::json body{{"error", message}};
  return answer(code, body.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n');
}

Response notAllowed(const char* allowed) {
  Response response =
      failure(status::method_not_allowed, std::string("the methods here are ") + allowed);
  response.set(http::field::allow, allowed);
  return response;
}

Response unavailable(const std::string& message, std::chrono::nanoseconds retryAfter) {
  Response response = failure(status::service_unavailable, message);
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(retryAfter).count();
  response.set(http::field::retry_after, std::to_string(std::max<long>(seconds, 1)));
  return response;
}

Response callHandler(const Handler& handler, const Request& request) try {
  return handler(request);
} catch (const Refusal& refusal) {
  return failure(refusal.code, refusal.message);
} catch (const std::exception& error) {
  std::cerr << "a request failed: " + std::string(error.what()) + '\n';
  return failure(status::internal_server_error, "the service has failed; its log says why");
}

}  // namespace web
