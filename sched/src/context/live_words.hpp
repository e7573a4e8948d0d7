#pragma once

#include <cstdint>
#include <span>

#include "context.hpp"
#include "sched/src/base/peek.hpp"

namespace weft::detail {

// Red zones, and fields that a waker may be writing, do not hold what the callers look for.
template <class Test>
bool anyWordIn(const void* begin, const void* end, Test test) noexcept {
  for (const auto* word = static_cast<const std::uintptr_t*>(begin); word < end; ++word) {
    if (test(peek(*word))) return true;
  }
  return false;
}

/// Whether `test` is true of any word in a suspended context's registers and frames, among them the
/// frames that ASan keeps on the heap.
template <class Test>
bool anyLiveWord(const Context& context, std::span<std::byte> stack, Test test) noexcept {
  const std::byte* top = stack.data() + stack.size();
  if (anyWordIn(context.stackPointer, top, test)) return true;
  if (!__asan_addr_is_in_fake_stack || !context.sanitizerState) return false;
  return anyWordIn(context.stackPointer, top, [&](std::uintptr_t word) {
    void* begin = nullptr;
    void* end = nullptr;
    auto* address = reinterpret_cast<void*>(word);  // NOLINT(performance-no-int-to-ptr)
    return __asan_addr_is_in_fake_stack(context.sanitizerState, address, &begin, &end) &&
           anyWordIn(begin, end, test);
  });
}

}  // namespace weft::detail
