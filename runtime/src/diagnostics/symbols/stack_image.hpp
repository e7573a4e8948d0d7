#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "sched/src/base/peek.hpp"
#include "sched/src/base/valgrind.hpp"
#include "sched/src/stack/stack.hpp"

namespace weft::detail {

/// A copy of the top of a fiber's stack, with the registers that unwinding starts from.
struct StackImage {
  static constexpr std::size_t mostWords = 32'768;

  /// Interrupted code may have registers this far below its stack pointer.
  static constexpr std::size_t redZone = 128;

  /// Copies from `below` bytes under `sp` upwards, or nothing if that is not in the stack. It
  /// allocates only if `words` has not reserved `mostWords`.
  void copyFrom(const Stack& stack, std::size_t below) {
    start = sp - below;
    const std::uintptr_t depth = reinterpret_cast<std::uintptr_t>(stack.top()) - start;
    const std::size_t count = depth <= stack.size && depth % sizeof sp == 0 ? depth / sizeof sp : 0;
    const auto* first = reinterpret_cast<const std::uintptr_t*>(stack.top()) - count;
    words.resize(std::min(count, mostWords));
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
