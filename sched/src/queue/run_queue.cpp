#include "run_queue.hpp"

namespace weft::detail {
namespace {

// The most that is taken from a backlog at once. Each one is a cache miss under the lock.
constexpr std::size_t backlogBatch = 64;

}  // namespace

[[gnu::noinline]] void RunQueue::demoteFront() noexcept {
  if (Fiber* fiber = takeNext()) pushBack(*fiber);
  for (Fiber* fiber : spawned_.popAll(transit_)) pushBack(*fiber);
}

Fiber* RunQueue::popMovable() noexcept {
  if (Fiber* fiber = ring_.pop()) return fiber;
  const auto refill = backlog_.take(std::span(transit_).first(backlogBatch));
  if (refill.empty()) return nullptr;
  for (Fiber* fiber : refill.subspan(1)) ring_.push(fiber);
  return refill.front();
}

[[gnu::noinline]] Fiber* RunQueue::popBackSlow() noexcept {
  ownTied_.append(tied_.takeAll());
  countOwnTied();
  if (tiedHadLastTurn_ || ownTied_.empty()) {
    tiedHadLastTurn_ = false;
    if (Fiber* fiber = popMovable()) return fiber;
  }
  tiedHadLastTurn_ = true;
  Fiber* fiber = ownTied_.popFront();
  countOwnTied();
  return fiber;
}

void RunQueue::showTo(QueuedFibers& seen) noexcept {
  if (Fiber* fiber = next_.load()) seen.add(fiber);
  spawned_.showTo(seen);
  ring_.forEach([&](Fiber* fiber) { seen.add(fiber); });
  tied_.showTo(seen);
  backlog_.showTo(seen);
}

std::size_t RunQueue::stealFrom(RunQueue& victim) noexcept {
  const std::span<Fiber*> room(transit_);
  auto loot =
      victim.backlog_.take(room.first(std::min(backlogBatch, victim.backlog_.size() / 2 + 1)));
  if (loot.empty()) loot = victim.ring_.stealHalf(room);
  if (loot.empty()) loot = victim.spawned_.stealHalf(room);
  for (Fiber* fiber : loot) pushBack(*fiber);
  return loot.size();
}

std::size_t RunQueue::adoptAllOf(RunQueue& other) noexcept {
  FiberList fibers = other.takeAllMovable();
  const std::size_t adopted = fibers.size();
  if (adopted == 0) return 0;
  fibers.append(takeAllMovable());
  backlog_.push(fibers);
  return adopted;
}

FiberList RunQueue::takeAllMovable() noexcept {
  FiberList all;
  if (Fiber* fiber = takeNext()) all.pushBack(*fiber);

  // Bounded, since the owner may be running again and adding more.
  std::array<Fiber*, backlogBatch> room{};
  auto drain = [&](auto& queue) {
    for (const std::size_t goal = all.size() + queue.size(); all.size() < goal;) {
      const auto taken = queue.stealHalf(room);
      if (taken.empty()) break;
      for (Fiber* fiber : taken) all.pushBack(*fiber);
    }
  };
  drain(spawned_);
  drain(ring_);
  all.append(backlog_.takeAll());
  return all;
}

}  // namespace weft::detail
