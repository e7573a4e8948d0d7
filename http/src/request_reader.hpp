#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <weft/http/router.hpp>

#include "input_buffer.hpp"

namespace weft::detail {

/// Reads one request from a connection. Its calls throw `Cancelled`, and `http::Refusal` for a
/// request that is malformed or breaks a limit.
class RequestReader {
 public:
  /// The request's time runs from here.
  RequestReader(Stream& stream, InputBuffer& input, const Endpoint& peer,
                const http::Limits& limits);
  ~RequestReader();
  RequestReader(const RequestReader&) = delete;
  RequestReader& operator=(const RequestReader&) = delete;

  void readHeader();
  /// Call it before `readBody`. Each read of a streamed body has the transfer timeout to itself.
  void limitBody(std::uint64_t maxSize, bool streamed);
  /// The next bytes, which are valid until the next call. Empty at the end.
  std::string_view readBody(std::size_t maxSize);
  /// Sends `100 Continue`, if the client is waiting for that before it sends the body.
  void inviteBody();

  // After a refusal these tell what is known so far.
  [[nodiscard]] http::Request& request() noexcept { return request_; }
  [[nodiscard]] bool isHttp10() const noexcept { return isHttp10_; }
  [[nodiscard]] bool wantsKeepAlive() const noexcept { return wantsKeepAlive_; }
  /// Whether all of it has been read, so that the next byte belongs to another request.
  [[nodiscard]] bool isComplete() const noexcept;

 private:
  class Parser;

  void receiveMore();
  void checkHeader();
  void checkBodySize(std::uint64_t size);
  [[noreturn]] void refuse(http::Status status, const std::string& message);
  [[noreturn]] void refuseAsMalformed(const std::string& reason);
  [[noreturn]] void refuseHeaderSize();

  Stream& stream_;
  InputBuffer& input_;
  const http::Limits& limits_;
  Deadline deadline_;
  http::Request request_;
  std::unique_ptr<Parser> parser_;
  std::optional<http::Refusal> refusal_;  // After one, the parser must not be called again.
  std::uint64_t maxBody_ = 0;
  std::uint64_t bodySize_ = 0;
  bool streamed_ = false;
  bool isHttp10_ = false;
  bool wantsKeepAlive_ = false;
  bool awaitsInvitation_ = false;
};

/// Such as `Not Found`. It is here so that only one file includes Beast.
std::string_view reasonPhrase(http::Status status) noexcept;

}  // namespace weft::detail
