#pragma once

#include <cstdint>
#include <memory>
#include <vector>
#include <weft/detail/intrusive_list.hpp>

#include "stack.hpp"

namespace weft::detail {

class StackShard;

/// One mapping cut into at most 64 stacks of one size. Bit n of each mask stands for stack n.
struct StackSlab : ListLinks<StackSlab> {
  static constexpr std::size_t maxStacks = 64;

  /// Null if there is no address space for even one stack.
  static std::unique_ptr<StackSlab> map(std::size_t stackSize) noexcept;

  explicit StackSlab(std::size_t count) : stacks(count) {}
  ~StackSlab();
  StackSlab(const StackSlab&) = delete;
  StackSlab& operator=(const StackSlab&) = delete;

  [[nodiscard]] std::uint64_t all() const noexcept {
    return ~std::uint64_t{0} >> (64 - stacks.size());
  }

  [[nodiscard]] std::uint64_t bitOf(const Stack& stack) const noexcept {
    return std::uint64_t{1} << (&stack - stacks.data());
  }

  /// The whole mapping.
  [[nodiscard]] std::span<std::byte> bytes() const noexcept {
    return {stacks.front().guardBottom(), stacks.back().end()};
  }
  [[nodiscard]] std::size_t residentBytes() const;

  /// Releases the thread contexts of these stacks, and gives their pages back to the kernel. Their
  /// guards stay.
  void discardPages(std::uint64_t mask) noexcept;

  std::vector<Stack> stacks;
  StackShard* shard = nullptr;  // Its lock guards the masks.
  std::uint64_t free = 0;
  std::uint64_t warm = 0;  // Free, and still has its pages.
  std::uint64_t aged = 0;  // Warm ever since the last trim.
};

}  // namespace weft::detail
