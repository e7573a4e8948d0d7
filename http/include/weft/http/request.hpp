#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#include <weft/endpoint.hpp>
#include <weft/http/headers.hpp>
#include <weft/stream.hpp>

namespace weft::detail {
class RequestReader;
}

namespace weft::http {

/// What a handler is asked. It lives until the response has been sent, and is for one thread at a
/// time.
class WEFT_API Request {
 public:
  /// For calling `Router::handle` without a server, as a test does.
  Request(std::string method, std::string target, Headers headers = {}, std::string body = {});
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  [[nodiscard]] const std::string& method() const noexcept { return method_; }
  /// The path and the query as they were sent, such as `/a%20b?c=d`.
  [[nodiscard]] const std::string& target() const noexcept { return target_; }
  /// The two parts of that, without the `?` and still percent-encoded.
  [[nodiscard]] std::string_view path() const noexcept;
  [[nodiscard]] std::string_view queryString() const noexcept;
  [[nodiscard]] const Headers& headers() const noexcept { return headers_; }
  [[nodiscard]] const Endpoint& peerAddress() const noexcept { return peer_; }

  /// What `{name}` in the route's pattern has matched, decoded. It may have any bytes, `/` and `..`
  /// among them. Throws `std::invalid_argument` if the pattern has no such name.
  [[nodiscard]] const std::string& param(std::string_view name) const;
  /// The first value of that name in the query, decoded. Throws `Refusal` for a bad `%`.
  [[nodiscard]] std::optional<std::string> query(std::string_view name) const;

  // Only on a route with `streamBody` do these two park. There they throw `Cancelled`, and
  // `Refusal` if the body is malformed, too large or too slow.

  /// The body, without what `read` has taken before the first call.
  const std::string& body();
  /// The next bytes of the body. Returns 0 at its end.
  std::size_t read(ReadBuffer buffer);

 private:
  friend class Router;
  friend class detail::RequestReader;

  Request() = default;

  std::string method_;
  std::string target_;
  Headers headers_;
  Endpoint peer_;
  std::vector<std::pair<std::string, std::string>> params_;
  detail::RequestReader* reader_ = nullptr;  // Null once `body_` has the rest of the body.
  std::string body_;
  std::size_t bodyRead_ = 0;   // How much of `body_` `read` has returned.
  bool hasOwnThread_ = false;  // It came through a server, whose thread takes the route's name.
};

}  // namespace weft::http
