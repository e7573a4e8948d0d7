#pragma once

#include <atomic>
#include <cstdint>

#include "sanitizers.hpp"

namespace weft::detail {

class RefCount {
 public:
  explicit RefCount(std::uint32_t initial) noexcept : count_(initial) {}

  // Relaxed: the caller already has a reference, or a lock that keeps one alive.
  void add() noexcept { count_.fetch_add(1, std::memory_order_relaxed); }

  /// If so, the caller sees all that the other holders did.
  [[nodiscard]] bool isLast() noexcept {
    if (count_.load() != 1) return false;
    tsanAcquireIfUninstrumented(this);
    return true;
  }

  /// True for the last reference, whose holder then sees all that the others did.
  [[nodiscard]] bool drop() noexcept {
    tsanReleaseIfUninstrumented(this);
    if (count_.fetch_sub(1) != 1) return false;
    tsanAcquireIfUninstrumented(this);
    return true;
  }

 private:
  std::atomic<std::uint32_t> count_;
};

}  // namespace weft::detail
