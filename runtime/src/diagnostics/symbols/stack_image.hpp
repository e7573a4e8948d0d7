#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "sched/src/base/peek.hpp"
#include "sched/src/base/valgrind.hpp"
#include "sched/src/stack/stack.hpp"

namespace weft::detail {

/// A copy of the top of a fiber's stack, with the registers that unwinding starts from.
struct StackImage {
  static constexpr std::size_t maxWords = 32'768;

  /// Interrupted code may have registers this far below its stack pointer.
  static constexpr std::size_t redZone = 128;

  /// How many words `copyFrom` copies. Reserve them before taking a lock to copy under.
  [[nodiscard]] std::size_t wordsOf(const Stack& stack, std::size_t below) const noexcept {
    const std::uintptr_t depth = reinterpret_cast<std::uintptr_t>(stack.top()) - (sp - below);
    return depth <= stack.size && depth % sizeof sp == 0 ? std::min(depth / sizeof sp, maxWords)
                                                         : 0;
  }

  /// Copies from `below` bytes under `sp` upwards, or nothing if that is not in the stack. It
  /// allocates only if `words` has not been reserved.
  void copyFrom(const Stack& stack, std::size_t below) {
    start = sp - below;
    const auto* first = std::bit_cast<const std::uintptr_t*>(start);
    words.resize(wordsOf(stack, below));
    const valgrind::ReportsOff readsWholeStack;
    for (std::size_t i = 0; i < words.size(); ++i) words[i] = peek(first[i]);
    valgrind::makeDefined(std::as_bytes(std::span(words)));
  }

  bool suspended = false;  // And not interrupted.
  std::uintptr_t pc = 0;
  std::uintptr_t sp = 0;
  std::uintptr_t framePointer = 0;  // Zero if it is not known, as is the next.
  std::uintptr_t linkRegister = 0;
  std::uintptr_t start = 0;  // The address of the first word.
  std::vector<std::uintptr_t> words;
};

}  // namespace weft::detail
