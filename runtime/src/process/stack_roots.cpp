#include "stack_roots.hpp"

#include <bit>
#include <mutex>
#include <vector>

#include "sched/src/base/peek.hpp"
#include "sched/src/base/sanitizers.hpp"

namespace weft::detail {
namespace {

// With `fakeStack`, also the words of the frames that ASan keeps on the heap for these.
void addWords(std::vector<std::uintptr_t>& words, const void* begin, const void* end,
              void* fakeStack) {
  for (const auto* word = static_cast<const std::uintptr_t*>(begin); word < end; ++word) {
    const std::uintptr_t value = peek(*word);
    if (value == 0) continue;
    words.push_back(value);
    void* frameBegin = nullptr;
    void* frameEnd = nullptr;
    if (fakeStack && __asan_addr_is_in_fake_stack &&
        __asan_addr_is_in_fake_stack(fakeStack, std::bit_cast<void*>(value), &frameBegin,
                                     &frameEnd)) {
      addWords(words, frameBegin, frameEnd, nullptr);
    }
  }
}

}  // namespace

void showStacksToLeakSanitizer(StackPool& stacks) {
  if (!__lsan_ignore_object) return;
  static auto* const words = new std::vector<std::uintptr_t>;
  __lsan_ignore_object(words);
  words->clear();
  stacks.forEachStack([&](const Stack& stack) {
    const std::lock_guard staysAsItIs(stack.hibernationLock);
    if (!stack.thread.exists() || stack.hibernated) return;
    const auto* sp = static_cast<const std::byte*>(stack.context.stackPointer);
    const bool hasFrames = stack.owner && sp >= stack.bottom && sp < stack.top();
    addWords(*words, hasFrames ? sp : stack.top(), stack.end(),
             hasFrames ? stack.context.sanitizerState : nullptr);
  });
}

}  // namespace weft::detail
