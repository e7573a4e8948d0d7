#pragma once

#include "reserve_stack.hpp"
#include "sched/src/stack/stack_cache.hpp"

namespace weft::detail {

/// Finds stacks for the fibers that start on one carrier, and takes back those of fibers that end
/// there. Only that carrier uses it.
class StackAssigner {
 public:
  StackAssigner(StackPool& pool, ReserveStack& reserve, std::size_t carrier,
                std::uint32_t defaultSize) noexcept
      : pool_(pool),
        reserve_(reserve),
        cache_(pool, carrier, defaultSize),
        defaultSize_(defaultSize) {}

  /// Returns a stack with its guard and thread context if that takes only a few instructions, and
  /// otherwise null.
  Stack* takeQuickly(const Fiber& fiber) noexcept {
    Stack* stack = fiber.stackless_ ? nullptr : cache_.takeCached(fiber.stackSize_);
    if (!stack || (stack->thread.exists() && StackGuards::tryEnter(*stack))) return stack;
    cache_.give(*stack);
    return nullptr;
  }

  /// Returns such a stack. If the fiber's own cannot be had, the fiber is marked to fail and
  /// gets any other. Null means that it waits for the reserve stack, and is no longer the caller's.
  Stack* take(Fiber& fiber) noexcept;

  /// Whether a fiber that has ended may hand its stack straight to a new one.
  static bool suits(const Fiber& ended, const Fiber& fresh) noexcept {
    return !ended.stackless_ && !fresh.stackless_ && ended.stackSize_ == fresh.stackSize_;
  }

  /// Makes sure that the stack has its guard, before a fiber runs on it.
  void guard(Stack& stack) noexcept;

  /// Returns a fiber that has been waiting for this stack, for the caller to queue, or null.
  [[nodiscard]] Fiber* giveBack(Stack& stack) noexcept {
    if (&stack == &reserve_.stack()) [[unlikely]]
      return reserve_.release();
    cache_.give(stack);
    return nullptr;
  }

  /// Call it before the carrier sleeps.
  void settle() noexcept { cache_.settle(); }

  /// Call it when a spare carrier retires.
  void giveAllBack() noexcept { cache_.giveAllBack(); }

 private:
  bool tryGuard(Stack& stack) noexcept {
    return StackGuards::tryEnter(stack) || pool_.guards().enterSlow(stack);
  }

  StackPool& pool_;
  ReserveStack& reserve_;
  StackCache cache_;
  std::uint32_t defaultSize_;
};

}  // namespace weft::detail
