#include "stack_assigner.hpp"

#include "sched/src/base/fatal.hpp"

namespace weft::detail {

Stack* StackAssigner::take(Fiber& fiber) noexcept {
  if (!fiber.stackless_) {
    Stack* stack = cache_.take(fiber.stackSize_);
    if (!stack) {
      fiber.stackless_ = true;
      stack = cache_.take(defaultSize_);  // Any stack will do to fail on.
    }
    if (stack && stack->ensureContext() && tryGuard(*stack)) return stack;
    if (stack) cache_.give(*stack);
    fiber.stackless_ = true;
  }
  if (!reserve_.acquire(fiber)) return nullptr;
  guard(reserve_.stack());
  return &reserve_.stack();
}

void StackAssigner::guard(Stack& stack) noexcept {
  if (!tryGuard(stack)) fatal("cannot guard a stack: the process has reached vm.max_map_count");
}

}  // namespace weft::detail
