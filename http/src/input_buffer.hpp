#pragma once

#include <algorithm>
#include <memory>
#include <string_view>
#include <weft/stream.hpp>

namespace weft::detail {

/// What has come from a connection and has yet to be parsed. It lives only while the connection has
/// a thread. It starts small, and grows when reads fill it.
class InputBuffer {
 public:
  explicit InputBuffer(Stream& stream) noexcept : stream_(stream) {}

  /// They stay in place until the next `fill`, also after `consume`.
  [[nodiscard]] std::string_view bytes() const noexcept {
    return {memory_.get() + begin_, end_ - begin_};
  }
  void consume(std::size_t count) noexcept { begin_ += count; }

  /// Reads more, and returns false at the end of the stream or on an error. The caller must bound
  /// what it leaves unconsumed. Throws `Cancelled`.
  bool fill(Deadline deadline, std::error_code& error) {
    const std::string_view kept = bytes();
    if (end_ == capacity_ && (capacity_ < maxReadAhead || kept.size() == capacity_)) {
      const std::size_t capacity = std::max(firstCapacity, 4 * capacity_);
      auto larger = std::make_unique_for_overwrite<char[]>(capacity);
      std::ranges::copy(kept, larger.get());
      memory_ = std::move(larger);
      capacity_ = capacity;
    } else if (begin_ != 0) {
      std::ranges::copy(kept, memory_.get());
    }
    begin_ = 0;
    end_ = kept.size();
    end_ += stream_.read({memory_.get() + end_, capacity_ - end_}, deadline, error);
    return end_ != kept.size();
  }

 private:
  static constexpr std::size_t firstCapacity = 1024;
  static constexpr std::size_t maxReadAhead = std::size_t{64} << 10;

  Stream& stream_;
  std::unique_ptr<char[]> memory_;
  std::size_t capacity_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace weft::detail
