#pragma once

#include <algorithm>
#include <array>

#include "stack_pool.hpp"

namespace weft::detail {

/// A carrier's own few stacks of the default size. The last one given back is the next one taken,
/// so short tasks keep reusing memory that is in the CPU's cache.
class StackCache {
 public:
  /// `carrier` is an ordinary one's index.
  StackCache(StackPool& pool, std::size_t carrier, std::uint32_t size) noexcept
      : pool_(pool), carrier_(carrier), size_(size) {}

  /// Null unless one is at hand.
  Stack* takeCached(std::uint32_t size) noexcept {
    return size == size_ && count_ > 0 ? stacks_[--count_] : nullptr;
  }

  /// Null if no stack can be had.
  Stack* take(std::uint32_t size) noexcept {
    if (size != size_) {
      Stack* stack = nullptr;
      return pool_.take(carrier_, size, {&stack, 1}) == 1 ? stack : nullptr;
    }
    if (count_ == 0) {
      const bool burst = ++refillsInARow_ > half;
      count_ = burst ? pool_.take(carrier_, size, stacks_, StackPool::Demand::burst)
                     : pool_.take(carrier_, size, std::span(stacks_).first(half));
    }
    return takeCached(size);
  }

  void give(Stack& stack) noexcept {
    if (stack.size != size_) [[unlikely]] {
      pool_.give(std::array{&stack});
      return;
    }
    if (count_ == stacks_.size()) [[unlikely]] {
      pool_.give(std::span(stacks_).first(half));
      std::copy(stacks_.begin() + half, stacks_.end(), stacks_.begin());
      count_ = half;
      sawBurst_ = true;
      refillsInARow_ = 0;
    }
    stacks_[count_++] = &stack;
  }

  /// Before the carrier sleeps. After a burst the pool is trimming anyway, so it gets the rest too.
  /// Otherwise they stay, and light periodic work causes no trimming and none of its wake-ups.
  void settle() noexcept {
    refillsInARow_ = 0;
    if (sawBurst_) giveAllBack();
  }

  void giveAllBack() noexcept {
    pool_.give(std::span(stacks_).first(count_));
    count_ = 0;
    sawBurst_ = false;
  }

 private:
  static constexpr std::size_t half = StackGuards::maxBatch / 2;

  StackPool& pool_;
  std::size_t carrier_;
  std::uint32_t size_;
  bool sawBurst_ = false;
  std::size_t refillsInARow_ = 0;
  std::size_t count_ = 0;
  std::array<Stack*, 2 * half> stacks_{};
};

}  // namespace weft::detail
