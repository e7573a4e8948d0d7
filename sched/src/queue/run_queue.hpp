#pragma once

// One carrier's runnable fibers.
//
//   The front shares the running fiber's time slice, and moves to the back when that is used up:
//     next_     the fiber it last woke, for a bounded streak
//     spawned_  the fibers it started
//   The back is first in, first out, and each fiber from it gets a new slice:
//     ring_     lock-free; refilled from the backlog
//     backlog_  what did not fit, and what other threads sent. While it holds any fiber the owner's
//               pushes go behind that one, so a busy carrier cannot starve work from outside.
//     tied_     fibers that may run nowhere else. They take turns with the rest.
//
// Other threads may take from all but the last.

#include <atomic>

#include "inject_queue.hpp"
#include "run_ring.hpp"
#include "spawn_stack.hpp"

namespace weft::detail {

class RunQueue {
 public:
  // For the owner.

  void pushNext(Fiber& fiber) noexcept {
    if (builtWithTsan) fiber.releaseAsQueued();
    // Release publishes the fiber. Others only ever empty the slot, so an empty one stays so.
    if (!next_.load()) {
      next_.store(&fiber, std::memory_order_release);
    } else if (Fiber* displaced = next_.exchange(&fiber)) {
      pushBack(*displaced);
    }
  }

  /// False if its starter has made enough work, and should let it run.
  [[nodiscard]] bool pushSpawned(Fiber& fiber) noexcept {
    const std::size_t siblings = spawned_.push(fiber);
    if (siblings == 0) pushBack(fiber);
    return siblings != 0 && siblings < longestBrood;
  }

  void pushBack(Fiber& fiber) noexcept {
    if (builtWithTsan) {
      fiber.acquireAsQueued();
      fiber.releaseAsQueued();
    }
    if (backlog_.size() != 0 || !ring_.push(&fiber)) backlog_.push(FiberList(fiber));
  }

  [[gnu::noinline]] void pushOwnTied(Fiber& fiber) noexcept {
    ownTied_.append(tied_.takeAll());
    ownTied_.pushBack(fiber);
    countOwnTied();
  }

  /// Null if the front is empty or the streak is over.
  Fiber* popFront(bool noThieves) noexcept {
    if (Fiber* next = next_.load()) {
      if (++streak_ > longestStreak) return nullptr;
      if (noThieves) {
        next_.store(nullptr, std::memory_order_relaxed);
        return next;
      }
      if (Fiber* fiber = next_.exchange(nullptr)) return fiber;
    }
    if (spawned_.size() == 0) return nullptr;
    streak_ = 0;
    return spawned_.popOne();
  }

  /// Moves the front to the back, and takes the fiber whose turn it is there.
  Fiber* popBack(bool noThieves) noexcept {
    streak_ = 0;
    if (next_.load() || spawned_.size() != 0) demoteFront();
    if (hasTied() || backlog_.size() != 0) return popBackSlow();
    return noThieves ? ring_.popWithoutThieves() : ring_.pop();
  }

  [[nodiscard]] bool empty() const noexcept { return !hasNext() && !hasTied() && surplus() == 0; }

  /// Moves about half of one of the victim's queues to this one. Returns how many.
  std::size_t stealFrom(RunQueue& victim) noexcept;
  /// Moves all that may leave the other queue to the head of this one. Returns how many.
  std::size_t adoptAllOf(RunQueue& other) noexcept;

  // For any thread.

  void send(const FiberList& fibers) noexcept { backlog_.push(fibers); }
  void sendTied(Fiber& fiber) noexcept { tied_.push(FiberList(fiber)); }

  /// How many `stealFrom` could find.
  [[nodiscard]] std::size_t surplus() const noexcept {
    return ring_.size() + backlog_.size() + spawned_.size();
  }

  [[nodiscard]] std::size_t size() const noexcept {
    return surplus() + (hasNext() ? 1 : 0) + tied_.size() + ownTiedCount_.load();
  }

  /// All but some tied ones, which have started.
  void showTo(QueuedFibers& seen) noexcept;

  [[nodiscard]] bool hasNext() const noexcept { return next_.load() != nullptr; }
  Fiber* takeNext() noexcept { return hasNext() ? next_.exchange(nullptr) : nullptr; }

 private:
  static constexpr unsigned longestStreak = 32;
  static constexpr std::size_t longestBrood = 128;
  static constexpr std::size_t ringCapacity = 256;

  [[nodiscard]] bool hasTied() const noexcept { return !ownTied_.empty() || tied_.size() != 0; }
  void countOwnTied() noexcept { ownTiedCount_.store(ownTied_.size(), std::memory_order_relaxed); }
  FiberList takeAllMovable() noexcept;
  void demoteFront() noexcept;
  Fiber* popBackSlow() noexcept;
  Fiber* popMovable() noexcept;

  std::atomic<Fiber*> next_{nullptr};  // Filled by the owner, emptied by anyone.
  unsigned streak_ = 0;
  bool tiedHadLastTurn_ = false;
  FiberList ownTied_;
  std::atomic<std::size_t> ownTiedCount_{0};  // A hint for other threads.
  RunRing<Fiber, ringCapacity> ring_;
  alignas(cacheLine) SpawnStack spawned_;
  alignas(cacheLine) InjectQueue backlog_;
  InjectQueue tied_;
  // The owner's space for moving fibers about, which must not come out of a fiber's stack.
  alignas(cacheLine) std::array<Fiber*, SpawnStack::capacity> transit_{};
};

}  // namespace weft::detail
