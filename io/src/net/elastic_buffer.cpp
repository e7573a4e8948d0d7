#include <utility>
#include <weft/detail/elastic_buffer.hpp>
#include <weft/with_timeout.hpp>

namespace weft::detail {

void ElasticBuffer::shrink() {
  if (bytes_.size() != minSize) bytes_ = std::vector<char>(minSize);
  wasFilled_ = false;
}

// A deadline would not do for the idle time: a connection that has timed out gives the same error.
std::size_t ElasticBuffer::fill(Stream& stream, Deadline deadline, std::error_code& error) {
  auto read = [&] { return stream.read(bytes_, deadline, error); };
  if (bytes_.size() == minSize) return read();
  try {
    return withTimeout(std::chrono::seconds(1), read);
  } catch (const TimedOut&) {
    shrink();
  }
  return read();
}

std::string_view ElasticBuffer::readFrom(Stream& stream, Deadline deadline,
                                         std::error_code& error) {
  if (std::exchange(wasFilled_, false) && bytes_.size() < maxSize)
    bytes_ = std::vector<char>(2 * bytes_.size());
  const std::size_t count = fill(stream, deadline, error);
  wasFilled_ = count == bytes_.size();
  return {bytes_.data(), count};
}

}  // namespace weft::detail
