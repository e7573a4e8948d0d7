#pragma once

#include <optional>
#include <string>
#include <vector>
#include <weft/stream.hpp>

namespace weft {

/// Reads a stream in large pieces and hands it out in small ones. It is for one thread at a time,
/// and the stream must outlive it. Errors and deadlines are as for the stream, and a call that
/// fails in any way has taken nothing: the next one starts at the same byte.
class WEFT_API BufferedReader {
 public:
  explicit BufferedReader(Stream& stream) noexcept : stream_(&stream) {}

  /// As `Stream::read`.
  std::size_t read(ReadBuffer buffer, Deadline deadline = {});
  std::size_t read(ReadBuffer buffer, Deadline deadline, std::error_code& error);
  std::size_t read(ReadBuffer buffer, std::error_code& error) { return read(buffer, {}, error); }

  /// Fills the buffer. If the stream ends first, that is `IoError::unexpectedEnd`.
  void readExact(ReadBuffer buffer, Deadline deadline = {});
  void readExact(ReadBuffer buffer, Deadline deadline, std::error_code& error);
  void readExact(ReadBuffer buffer, std::error_code& error) { readExact(buffer, {}, error); }

  /// The next line without its LF or CRLF, which the last line may lack. Empty at the end of the
  /// stream. As soon as a line is known to be longer than `maxLength`, that is
  /// `IoError::lineTooLong`.
  std::optional<std::string> readLine(std::size_t maxLength, Deadline deadline = {});
  std::optional<std::string> readLine(std::size_t maxLength, Deadline deadline,
                                      std::error_code& error);
  std::optional<std::string> readLine(std::size_t maxLength, std::error_code& error) {
    return readLine(maxLength, {}, error);
  }

  /// What has been read from the stream and not handed out.
  [[nodiscard]] std::string_view buffered() const noexcept {
    return {bytes_.data() + begin_, end_ - begin_};
  }

 private:
  bool readMore(Deadline deadline, std::error_code& error);
  std::size_t handOut(ReadBuffer buffer) noexcept;
  void consume(std::size_t count) noexcept;

  Stream* stream_;
  std::vector<char> bytes_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace weft
