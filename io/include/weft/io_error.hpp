#pragma once

#include <cstddef>
#include <string>
#include <system_error>
#include <weft/cancellation.hpp>

namespace weft {

/// Failures for which the system has no number.
enum class IoError {
  unexpectedEnd = 1,  ///< The stream ended in the middle of what was being read.
  lineTooLong,
  notARegularFile,
};

WEFT_API std::error_code make_error_code(IoError error) noexcept;

/// What `writeAll` and `copy` throw when they fail or time out.
class WEFT_API WriteError : public std::system_error {
 public:
  WriteError(std::error_code error, const std::string& what, std::size_t bytesSent)
      : system_error(error, what), bytesSent_(bytesSent) {}

  [[nodiscard]] std::size_t bytesSent() const noexcept { return bytesSent_; }

 private:
  std::size_t bytesSent_;
};

/// The `Cancelled` that they throw.
class WEFT_API WriteCancelled : public Cancelled {
 public:
  WriteCancelled(CancelReason reason, std::size_t bytesSent) noexcept
      : Cancelled(reason), bytesSent_(bytesSent) {}

  [[nodiscard]] std::size_t bytesSent() const noexcept { return bytesSent_; }

 private:
  std::size_t bytesSent_;
};

/// What `Stream::readExact` throws when it fails or times out. That many bytes are in the buffer.
class WEFT_API ReadError : public std::system_error {
 public:
  ReadError(std::error_code error, const std::string& what, std::size_t bytesRead)
      : system_error(error, what), bytesRead_(bytesRead) {}

  [[nodiscard]] std::size_t bytesRead() const noexcept { return bytesRead_; }

 private:
  std::size_t bytesRead_;
};

/// The `Cancelled` that it throws.
class WEFT_API ReadCancelled : public Cancelled {
 public:
  ReadCancelled(CancelReason reason, std::size_t bytesRead) noexcept
      : Cancelled(reason), bytesRead_(bytesRead) {}

  [[nodiscard]] std::size_t bytesRead() const noexcept { return bytesRead_; }

 private:
  std::size_t bytesRead_;
};

}  // namespace weft

template <>
struct std::is_error_code_enum<weft::IoError> : std::true_type {};
