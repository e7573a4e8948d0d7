// How a carrier readies a fiber to run, with a stack or by taking it over, and how it ends one.

#include <cstring>

#include "carrier.hpp"
#include "sched/src/base/fatal.hpp"
#include "sched/src/process/loader_lock.hpp"
#include "scheduler.hpp"

namespace weft::detail {
namespace {

// Clearing takes as long as all the rest of a short thread's life. It is left out for a body of
// which this many in a row have ended without a switch, and so without being searched.
constexpr unsigned briefRunsToTrust = 256;

}  // namespace

// Its first switch, or the first since its stack was trimmed.
[[gnu::noinline]] void Carrier::noteFirstRest(Stack& stack) noexcept {
  briefRuns_ = 0;
  stack.awaitsTrim = true;
  counters_.untrimmed.add();
}

void Carrier::bury(Fiber& fiber) noexcept {
  Stack& stack = *std::exchange(fiber.stack_, nullptr);
  if (std::exchange(stack.awaitsTrim, false)) counters_.untrimmed.subtract();
  switcher_.destroy(stack.context, stack.bytes());
  stack.epoch.store(0, std::memory_order_relaxed);
  stack.owner.store(nullptr, std::memory_order_release);  // See reclaim_guard.hpp.
  if (keepsBooks) counters_.ends.add();

  if (&stack != &scheduler_.reserve().stack()) [[likely]] {
    stacks_.give(stack);
  } else if (Fiber* next = scheduler_.reserve().endTurn()) {
    push(*next, Placement::last);
  }
  fiber.retire();
}

void Carrier::clearStaleWords(const Fiber& fiber, Stack& stack) noexcept {
  const void* body = fiber.bodyType();
  briefRuns_ =
      std::exchange(lastBody_, body) == body ? std::min(briefRuns_ + 1, briefRunsToTrust) : 0;
  if (briefRuns_ < briefRunsToTrust) {
    std::memset(stack.top() - stack.staleBytes, 0, stack.staleBytes);
    stack.staleBytes = Stack::leastCleared;
  } else {
    stack.staleBytes = std::max(stack.staleBytes, Stack::leastCleared);
  }
}

void Carrier::giveStack(Fiber& fiber, Stack& stack) noexcept {
  if (checksMigration_) clearStaleWords(fiber, stack);
  stack.owner.store(&fiber, std::memory_order_release);
  if (simulating()) [[unlikely]]
    stack.epoch.store(scheduler_.simulation().epoch());
  fiber.stack_ = &stack;
  fiber.carrier_ = this;
  switcher_.create(stack.context, stack.bytes(), fiber.name().c_str());
}

// Readies a fiber to run here, if that takes no more than a few instructions.
bool Carrier::admitQuickly(Fiber& fiber) noexcept {
  fiber.acquireAsQueued();
  if (fiber.carrier_ == this) return StackGuards::tryEnter(*fiber.stack_);
  if (fiber.carrier_ || fiber.stackless_) return false;

  Stack* stack = stacks_.takeCached(fiber.stackSize_);
  if (!stack) return false;
  if (!StackGuards::tryEnter(*stack)) {
    stacks_.give(*stack);
    return false;
  }
  giveStack(fiber, *stack);
  return true;
}

// Readies a fiber to run here. After a false it is somebody else's to queue.
bool Carrier::admit(Fiber& fiber) noexcept {
  if (admitQuickly(fiber)) return true;
  if (fiber.carrier_ && fiber.hibernates()) scheduler_.hibernation().thaw(*fiber.stack_);
  auto enter = [&](Stack& stack) {
    return StackGuards::tryEnter(stack) || scheduler_.stacks().guards().enterSlow(stack);
  };

  if (!fiber.carrier_) {
    Stack* stack = fiber.stackless_ ? nullptr : stacks_.take(fiber.stackSize_);
    if (!stack && !std::exchange(fiber.stackless_, true)) {
      stack = stacks_.take(scheduler_.settings().stackSize);  // Any stack will do to fail on.
    }
    if (stack && enter(*stack)) {
      giveStack(fiber, *stack);
      return true;
    }
    if (stack) stacks_.give(*stack);
    fiber.stackless_ = true;
    if (!scheduler_.reserve().takeTurn(fiber)) return false;
    giveStack(fiber, scheduler_.reserve().stack());
  } else if (fiber.carrier_ != this && !migrateHere(fiber)) {
    return false;
  }
  if (!enter(*fiber.stack_))
    fatal("cannot guard a stack: the process has reached vm.max_map_count");
  return true;
}

// A fiber that is passed on may end elsewhere at once, and the seat must not outlive its account.
bool Carrier::admitSeated(Fiber& fiber) noexcept {
  if (admitQuickly(fiber)) return true;
  Account& account = *fiber.account_;
  account.retainAccount();
  const bool admitted = admit(fiber);
  if (!admitted) chargeAndRelease(false);
  account.releaseAccount();
  return admitted;
}

bool Carrier::migrateHere(Fiber& fiber) noexcept {
  Carrier& last = *fiber.carrier_;
  const Stack& stack = *fiber.stack_;
  if (last.threadLocals_.mayBeHeldBy(stack.context, stack.bytes()) ||
      LoaderLock::mayBeHeldBy(last.osThread(), stack.context, stack.bytes())) {
    counters_.refusedMigrations.add();
    last.sendTied(fiber);
    return false;
  }
  counters_.migrations.add();
  fiber.quickOn_ = 0;
  fiber.carrier_ = this;
  return true;
}

}  // namespace weft::detail
