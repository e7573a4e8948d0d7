#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <weft/http/response.hpp>
#include <weft/stream.hpp>

namespace weft::detail {

/// What the request means for the form of its response.
struct ResponseForm {
  bool isHttp10;
  bool headerOnly;
  bool keepAlive;
};

/// Sends one response.
class ResponseWriter final : private http::BodyWriter {
 public:
  ResponseWriter(Stream& stream, Duration timeout) noexcept : stream_(stream), timeout_(timeout) {}

  /// Returns whether the connection can take another request. If it cannot send the response whole,
  /// it resets the connection. Throws `Cancelled`, and what `Response::stream` throws unless the
  /// client has gone.
  bool send(const http::Response& response, ResponseForm form);

 private:
  enum class Framing : std::uint8_t { noBody, length, chunks, untilClose };

  void chooseFraming(const http::Response& response, ResponseForm form) noexcept;
  [[nodiscard]] std::string headerOf(const http::Response& response, ResponseForm form) const;
  void streamBody(const http::Response& response);
  void write(std::string_view bytes) override;
  void transmit(std::span<const std::string_view> parts);
  void transmit(std::string_view bytes) { transmit({&bytes, 1}); }

  Stream& stream_;
  Duration timeout_;
  Framing framing_ = Framing::noBody;
  std::uint64_t unsent_ = 0;  // Under `Framing::length`.
  std::error_code failure_;
};

}  // namespace weft::detail
