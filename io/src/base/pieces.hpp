#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <cstdint>
#include <span>

namespace weft::detail {

/// Progress through a caller's list of buffers, which it leaves as it is.
class Pieces {
 public:
  explicit Pieces(std::span<const iovec> all) noexcept : rest_(all) { advance(0); }

  static std::size_t sizeOf(std::span<const iovec> pieces) noexcept {
    std::size_t size = 0;
    for (const iovec& piece : pieces) size += piece.iov_len;
    return size;
  }

  [[nodiscard]] bool done() const noexcept { return rest_.empty(); }
  [[nodiscard]] std::size_t moved() const noexcept { return moved_; }

  /// What a call returns that ends on `error`: the bytes that it has moved, if there are any.
  [[nodiscard]] long movedOr(long error) const noexcept {
    return moved_ != 0 ? static_cast<long>(moved_) : error;
  }

  /// What to offer next: all that is left, or the rest of a buffer that has been begun.
  [[nodiscard]] std::span<const iovec> next() noexcept {
    return offset_ == 0 ? rest_ : firstBytes(SIZE_MAX);
  }

  /// At most `limit` bytes of the first buffer that is left.
  [[nodiscard]] std::span<const iovec> firstBytes(std::size_t limit) noexcept {
    const iovec& first = rest_.front();
    part_ = {static_cast<char*>(first.iov_base) + offset_,
             std::min(first.iov_len - offset_, limit)};
    return {&part_, 1};
  }

  void advance(std::size_t bytes) noexcept {
    moved_ += bytes;
    for (offset_ += bytes; !done() && offset_ >= rest_.front().iov_len; rest_ = rest_.subspan(1)) {
      offset_ -= rest_.front().iov_len;
    }
  }

 private:
  std::span<const iovec> rest_;
  std::size_t offset_ = 0;
  std::size_t moved_ = 0;
  iovec part_{};
};

}  // namespace weft::detail
