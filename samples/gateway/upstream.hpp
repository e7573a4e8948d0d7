#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <weft/http/response.hpp>
#include <weft/stream.hpp>

namespace gateway {

struct ResponseHeader {
  weft::http::Status status;
  weft::http::Headers headers{};
  /// As the header says, and so also for `HEAD`, which has no body.
  std::optional<std::uint64_t> contentLength{};
};

/// An HTTP/1.1 connection to a backend, for one request at a time. Its calls park, and throw
/// `std::system_error` if the backend fails, is too slow or does not speak HTTP.
class Upstream {
 public:
  Upstream(const std::string& address, weft::Deadline deadline);
  ~Upstream();

  /// `header` ends with its empty line. Throws `weft::WriteError`, which tells how much has gone.
  void send(std::string_view header, std::string_view body, weft::Deadline deadline);
  /// Of the final response, after any of 1xx.
  ResponseHeader readHeader(bool forHead, weft::Deadline deadline);
  /// Returns 0 at the end. The buffer must not be empty.
  std::size_t readBody(weft::ReadBuffer buffer, weft::Deadline deadline);

  /// Whether the last response has been read to its end.
  [[nodiscard]] bool isAtEnd() const noexcept;
  /// Whether it can take another request.
  [[nodiscard]] bool isReusable() const noexcept;

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace gateway
