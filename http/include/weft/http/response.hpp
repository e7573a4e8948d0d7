#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <weft/duration.hpp>
#include <weft/http/headers.hpp>

namespace weft::http {

/// The common ones. A response may have any from 200 to 599, such as `Status{418}`.
enum class Status : std::uint16_t {
  ok = 200,
  created = 201,
  accepted = 202,
  noContent = 204,
  partialContent = 206,
  movedPermanently = 301,
  found = 302,
  seeOther = 303,
  notModified = 304,
  temporaryRedirect = 307,
  permanentRedirect = 308,
  badRequest = 400,
  unauthorized = 401,
  forbidden = 403,
  notFound = 404,
  methodNotAllowed = 405,
  requestTimeout = 408,
  conflict = 409,
  contentTooLarge = 413,
  unsupportedMediaType = 415,
  unprocessableContent = 422,
  tooManyRequests = 429,
  headerFieldsTooLarge = 431,
  internalServerError = 500,
  notImplemented = 501,
  badGateway = 502,
  serviceUnavailable = 503,
  gatewayTimeout = 504,
};

/// Where a streamed response's body goes. It is for one thread at a time.
class WEFT_API BodyWriter {
 public:
  /// Sends the bytes now, and parks while the client is behind. Throws `std::system_error` if the
  /// client has gone or is too slow, `Cancelled`, and `std::logic_error` past `streamLength`.
  virtual void write(std::string_view bytes) = 0;

 protected:
  ~BodyWriter() = default;
};

/// The server writes `Content-Length`, `Transfer-Encoding` and `Connection` itself, in place of any
/// in `headers`, but it obeys `Connection: close`. It adds `Date` if that is missing.
struct Response {
  Status status = Status::ok;
  Headers headers{};
  std::string body{};
  /// If set, it writes the body in place of `body`, once the handler has returned and the header
  /// has been sent. It is not called for `HEAD`. If it throws, the connection is reset, so that the
  /// client cannot take a part for the whole.
  std::function<void(BodyWriter&)> stream{};
  /// How much `stream` will write. If that is not known, the body is sent in chunks.
  std::optional<std::uint64_t> streamLength{};
};

/// As `text/plain` in UTF-8.
[[nodiscard]] WEFT_API Response text(std::string body, Status status = Status::ok);
/// As `application/json`. The body is JSON already.
[[nodiscard]] WEFT_API Response json(std::string body, Status status = Status::ok);
/// With the body `{"error": message}`, as all the server's own refusals have.
[[nodiscard]] WEFT_API Response failure(Status status, std::string_view message);
/// A `failure` with 503 and `Retry-After`.
[[nodiscard]] WEFT_API Response unavailable(std::string_view message, Duration retryAfter);

/// A handler that throws this answers with `failure(status, message)`.
class WEFT_API Refusal : public std::runtime_error {
 public:
  Refusal(Status status, const std::string& message) : runtime_error(message), status_(status) {}

  [[nodiscard]] Status status() const noexcept { return status_; }

 private:
  Status status_;
};

}  // namespace weft::http
