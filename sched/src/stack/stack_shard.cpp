#include "stack_shard.hpp"

#include <bit>
#include <utility>

namespace weft::detail {
namespace {

bool isUnused(const StackSlab& slab) noexcept {
  return slab.free == slab.all() && slab.warm == slab.aged;
}

}  // namespace

IntrusiveList<StackSlab>& StackShard::withRoom(std::uint32_t size) noexcept {
  return withRoom_[static_cast<std::size_t>(std::countr_zero(size))];
}

void StackShard::setFree(StackSlab& slab, std::uint64_t free) noexcept {
  auto& list = withRoom(slab.stacks.front().size);
  if (list.contains(slab)) list.remove(slab);
  warmCount_ -= static_cast<std::size_t>(std::popcount(slab.warm & ~free));
  slab.free = free;
  slab.warm &= free;
  slab.aged &= free;
  if (slab.warm != 0) {
    list.pushFront(slab);
  } else if (free != 0) {
    list.pushBack(slab);
  }
}

Stack& StackShard::takeFrom(StackSlab& slab) noexcept {
  const std::uint64_t choices = slab.warm != 0 ? slab.warm : slab.free;
  Stack& stack = slab.stacks[static_cast<std::size_t>(std::countr_zero(choices))];
  setFree(slab, slab.free & ~slab.bitOf(stack));
  return stack;
}

StackShard::Taken StackShard::take(std::uint32_t size, std::span<Stack*> out,
                                   std::size_t maxCold) noexcept {
  const LockGuard held(lock_);
  visits_.add();
  const StackSlab* first = withRoom(size).front();
  Taken taken{.cold = first && first->warm == 0};
  if (taken.cold) out = out.first(std::min(out.size(), maxCold));
  for (Stack*& stack : out) {
    StackSlab* slab = withRoom(size).front();
    if (!slab || (slab->warm == 0) != taken.cold) break;
    stack = &takeFrom(*slab);
    ++taken.count;
  }
  return taken;
}

Stack& StackShard::adopt(StackSlab& slab) noexcept {
  const LockGuard held(lock_);
  slab.shard = this;
  return takeFrom(slab);
}

void StackShard::give(std::span<Stack* const> stacks) noexcept {
  const LockGuard held(lock_);
  visits_.add();
  for (Stack* stack : stacks) {
    StackSlab& slab = *stack->slab;
    WEFT_ASSERT(slab.shard == this);
    slab.warm |= slab.bitOf(*stack);
    ++warmCount_;
    setFree(slab, slab.free | slab.bitOf(*stack));
  }
}

void StackShard::giveCold(StackSlab& slab, std::uint64_t stacks) noexcept {
  const LockGuard held(lock_);
  setFree(slab, slab.free | stacks);
}

bool StackShard::unused(const StackSlab& slab) noexcept {
  const LockGuard held(lock_);
  return isUnused(slab);
}

bool StackShard::dropIfUnused(StackSlab& slab) noexcept {
  const LockGuard held(lock_);
  if (!isUnused(slab)) return false;
  setFree(slab, 0);
  return true;
}

std::uint64_t StackShard::takeAged(StackSlab& slab) noexcept {
  const LockGuard held(lock_);
  const std::uint64_t aged = std::exchange(slab.aged, slab.warm);
  if (aged != 0) setFree(slab, slab.free & ~aged);
  return aged;
}

bool StackShard::hasWarm() noexcept {
  const LockGuard held(lock_);
  return warmCount_ != 0;
}

}  // namespace weft::detail
