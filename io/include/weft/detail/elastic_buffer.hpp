#pragma once

#include <string_view>
#include <vector>
#include <weft/stream.hpp>

namespace weft::detail {

/// A buffer to read a stream into. It starts small, grows while reads fill it, and is small again
/// once a read has waited for a second. So an idle connection keeps little of a burst's memory.
class WEFT_API ElasticBuffer {
 public:
  ElasticBuffer() : bytes_(minSize) {}

  /// As `Stream::read`. The bytes stay valid until the next call.
  std::string_view readFrom(Stream& stream, Deadline deadline, std::error_code& error);

  /// Makes it small at once, which ends the life of the bytes that were read.
  void shrink();

 private:
  static constexpr std::size_t minSize = 2048;
  static constexpr std::size_t maxSize = std::size_t{64} << 10;  // More gains little.

  std::size_t fill(Stream& stream, Deadline deadline, std::error_code& error);

  std::vector<char> bytes_;
  bool wasFilled_ = false;
};

}  // namespace weft::detail
