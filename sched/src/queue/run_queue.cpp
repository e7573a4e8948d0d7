#include "run_queue.hpp"

namespace weft::detail {
namespace {

// The maximum number of fibers taken from an inject queue at once. Each is a cache miss under the
// lock.
constexpr std::size_t injectBatch = 64;

// Fibers from an inject queue have mostly rested for long. Each switch to one would wait for its
// stack's record, and then for two pages. Asked for together, these misses overlap.
void prefetchStacks(std::span<Fiber* const> fibers) noexcept {
  for (const Fiber* fiber : fibers) __builtin_prefetch(fiber->peekStack());
  for (const Fiber* fiber : fibers) {
    const Stack* stack = fiber->peekStack();
    if (!stack) continue;
    const auto* frames = static_cast<const std::byte*>(peek(stack->context.stackPointer));
    for (std::size_t line = 0; line < 6; ++line) __builtin_prefetch(frames + line * cacheLine);
    __builtin_prefetch(&stack->context.threadPointer.copyOf(weftThread));
    __builtin_prefetch(&stack->context.threadPointer.at<std::byte>(0));
  }
}

}  // namespace

[[gnu::noinline]] void RunQueue::demoteFront() noexcept {
  if (Fiber* fiber = takeNext()) pushBack(*fiber);
  for (Fiber* fiber : spawned_.popAll(transit_)) pushBack(*fiber);
}

Fiber* RunQueue::popMovable() noexcept {
  if (Fiber* fiber = ring_.pop()) return fiber;
  const auto refill = injected_.take(std::span(transit_).first(injectBatch));
  if (refill.empty()) return nullptr;
  if (refill.size() > 1) prefetchStacks(refill);
  for (Fiber* fiber : refill.subspan(1)) ring_.push(fiber);
  return refill.front();
}

[[gnu::noinline]] Fiber* RunQueue::popBackSlow() noexcept {
  ownAffine_.append(affine_.takeAll());
  countOwnAffine();
  if (affineRanLast_ || ownAffine_.empty()) {
    affineRanLast_ = false;
    if (Fiber* fiber = popMovable()) return fiber;
  }
  affineRanLast_ = true;
  Fiber* fiber = ownAffine_.popFront();
  countOwnAffine();
  return fiber;
}

[[gnu::noinline]] Fiber* RunQueue::popPreempted() noexcept {
  Fiber* fiber = nullptr;
  preempted_.take({&fiber, 1});
  return fiber;
}

std::size_t RunQueue::stealPreempted(RunQueue& victim, std::size_t count) noexcept {
  owner_.assertOwner();
  const auto stolen =
      victim.preempted_.take(std::span(transit_).first(std::min(count, transit_.size())));
  for (Fiber* fiber : stolen) pushPreempted(*fiber);
  return stolen.size();
}

void RunQueue::sendAllTo(RunQueue& other) noexcept {
  owner_.assertOwner();
  other.injected_.push(takeAllMovable());
  other.preempted_.push(preempted_.takeAll());
}

void RunQueue::showTo(QueuedFibers& seen) noexcept {
  if (Fiber* fiber = lifoSlot_.load()) seen.add(fiber);
  spawned_.showTo(seen);
  ring_.forEach([&](Fiber* fiber) { seen.add(fiber); });
  affine_.showTo(seen);
  injected_.showTo(seen);
}

std::size_t RunQueue::stealFrom(RunQueue& victim) noexcept {
  owner_.assertOwner();
  const std::span<Fiber*> buffer(transit_);
  auto stolen =
      victim.injected_.take(buffer.first(std::min(injectBatch, victim.injected_.size() / 2 + 1)));
  if (stolen.empty()) stolen = victim.ring_.stealHalf(buffer);
  if (stolen.empty()) stolen = victim.spawned_.stealHalf(buffer);
  if (stolen.empty()) return stealPreempted(victim, (victim.preemptedCount() + 1) / 2);
  for (Fiber* fiber : stolen) pushBack(*fiber);
  return stolen.size();
}

std::size_t RunQueue::adoptAllOf(RunQueue& other) noexcept {
  owner_.assertOwner();
  FiberList fibers = other.takeAllMovable();
  const std::size_t adopted = fibers.size();
  if (adopted == 0) return 0;
  fibers.append(takeAllMovable());
  injected_.push(fibers);
  return adopted;
}

FiberList RunQueue::takeAllMovable() noexcept {
  FiberList all;
  if (Fiber* fiber = takeNext()) all.pushBack(*fiber);

  // Bounded, since the owner may be running again and adding more.
  std::array<Fiber*, injectBatch> buffer{};
  auto drain = [&](auto& queue) {
    for (const std::size_t goal = all.size() + queue.size(); all.size() < goal;) {
      const auto taken = queue.stealHalf(buffer);
      if (taken.empty()) break;
      for (Fiber* fiber : taken) all.pushBack(*fiber);
    }
  };
  drain(spawned_);
  drain(ring_);
  all.append(injected_.takeAll());
  return all;
}

}  // namespace weft::detail
