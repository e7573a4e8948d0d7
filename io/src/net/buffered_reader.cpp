#include <algorithm>
#include <weft/buffered_reader.hpp>

#include "io/src/base/failure.hpp"

namespace weft {
namespace {

using namespace detail;

constexpr std::size_t usualBuffer = 4096;

}  // namespace

// False at the end of the stream and on an error.
bool BufferedReader::readMore(Deadline deadline, std::error_code& error) {
  if (begin_ != 0) std::copy(bytes_.data() + begin_, bytes_.data() + end_, bytes_.data());
  end_ -= std::exchange(begin_, 0);
  if (end_ == bytes_.size()) bytes_.resize(std::max(2 * end_, usualBuffer));
  const std::size_t count = stream_->read(std::span(bytes_).subspan(end_), deadline, error);
  end_ += count;
  return count != 0;
}

void BufferedReader::consume(std::size_t count) noexcept {
  begin_ += count;
  if (begin_ != end_) return;
  begin_ = end_ = 0;
  if (bytes_.size() > usualBuffer) std::vector<char>().swap(bytes_);
}

std::size_t BufferedReader::handOut(ReadBuffer buffer) noexcept {
  const std::size_t count = buffered().copy(buffer.data(), buffer.size());
  consume(count);
  return count;
}

std::size_t BufferedReader::read(ReadBuffer buffer, Deadline deadline, std::error_code& error) {
  Parker::enterWait();
  error.clear();
  if (buffered().empty() && !buffer.empty()) {
    if (buffer.size() >= usualBuffer) return stream_->read(buffer, deadline, error);
    readMore(deadline, error);
  }
  return handOut(buffer);
}

std::size_t BufferedReader::read(ReadBuffer buffer, Deadline deadline) {
  std::error_code error;
  const std::size_t count = read(buffer, deadline, error);
  if (error) fail(error, "read from ", stream_->describe());
  return count;
}

void BufferedReader::readExact(ReadBuffer buffer, Deadline deadline, std::error_code& error) {
  Parker::enterWait();
  error.clear();
  while (buffered().size() < buffer.size()) {
    if (readMore(deadline, error)) continue;
    if (!error) error = IoError::unexpectedEnd;
    return;
  }
  handOut(buffer);
}

void BufferedReader::readExact(ReadBuffer buffer, Deadline deadline) {
  std::error_code error;
  readExact(buffer, deadline, error);
  if (error)
    fail(error, "read ", std::to_string(buffer.size()), " bytes from ", stream_->describe());
}

std::optional<std::string> BufferedReader::readLine(std::size_t maxLength, Deadline deadline,
                                                    std::error_code& error) {
  Parker::enterWait();
  error.clear();
  for (std::size_t searched = 0;;) {
    const std::size_t feed = buffered().find('\n', searched);
    std::size_t length = std::min(feed, buffered().size());
    searched = length;
    if (length != 0 && buffered()[length - 1] == '\r') --length;
    if (length > maxLength) {
      error = IoError::lineTooLong;
      return std::nullopt;
    }
    if (feed == std::string_view::npos && readMore(deadline, error)) continue;
    if (error || buffered().empty()) return std::nullopt;
    std::string line(buffered().substr(0, length));
    consume(std::min(searched + 1, buffered().size()));
    return line;
  }
}

std::optional<std::string> BufferedReader::readLine(std::size_t maxLength, Deadline deadline) {
  std::error_code error;
  std::optional<std::string> line = readLine(maxLength, deadline, error);
  if (error) {
    fail(error, "read a line of at most ", std::to_string(maxLength), " bytes from ",
         stream_->describe());
  }
  return line;
}

}  // namespace weft
