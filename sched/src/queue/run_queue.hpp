#pragma once

// One carrier's runnable fibers.
//
// The front shares the running fiber's time slice, and moves to the back when that is used up:
//
//   lifoSlot_  the fiber that the running fiber last woke, within the LIFO budget
//   spawned_   the spawn batch: the fibers that the running fiber started
//
// The back is first in, first out, and each fiber from it gets a new slice:
//
//   ring_      lock-free, and refilled from the inject queue
//   injected_  the ring's overflow, and fibers that other threads sent
//   affine_    carrier-affine fibers, which alternate with the others
//
// Behind both wait the fibers that were preempted, in `preempted_`. They run when no other does,
// and every few milliseconds the carrier runs one ahead of the rest.
//
// While the inject queue holds a fiber the owner pushes behind that fiber, so a busy carrier cannot
// starve work from outside. Thieves may take from every queue but the affine one.

#include <atomic>

#include "inject_queue.hpp"
#include "owner_check.hpp"
#include "run_ring.hpp"
#include "spawn_stack.hpp"

namespace weft::detail {

class RunQueue {
 public:
  // Only the owning carrier may call these.

  void pushNext(Fiber& fiber) noexcept {
    owner_.assertOwner();
    if (builtWithTsan) fiber.releaseAsQueued();
    // Release publishes the fiber. Others only ever empty the slot, so an empty one stays so.
    if (!lifoSlot_.load()) {
      lifoSlot_.store(&fiber, std::memory_order_release);
    } else if (Fiber* displaced = lifoSlot_.exchange(&fiber)) {
      pushBack(*displaced);
    }
  }

  /// Queues a new fiber. Returns false if the spawn batch is full, and the spawner should yield.
  [[nodiscard]] bool pushSpawned(Fiber& fiber) noexcept {
    owner_.assertOwner();
    const std::size_t siblings = spawned_.push(fiber);
    if (siblings == 0) pushBack(fiber);
    return siblings != 0 && siblings < maxSpawnBatch;
  }

  void pushBack(Fiber& fiber) noexcept {
    owner_.assertOwner();
    if (builtWithTsan) {
      fiber.acquireAsQueued();
      fiber.releaseAsQueued();
    }
    if (injected_.size() != 0 || !ring_.push(&fiber)) injected_.push(FiberList(fiber));
  }

  [[gnu::noinline]] void pushOwnAffine(Fiber& fiber) noexcept {
    owner_.assertOwner();
    ownAffine_.append(affine_.takeAll());
    ownAffine_.pushBack(fiber);
    countOwnAffine();
  }

  void pushPreempted(Fiber& fiber) noexcept { preempted_.push(FiberList(fiber)); }

  /// Returns null if the front is empty or the LIFO budget is spent.
  Fiber* popFront(bool noThieves) noexcept {
    owner_.assertOwner();
    if (Fiber* next = lifoSlot_.load()) {
      if (++lifoRuns_ > lifoBudget) return nullptr;
      if (noThieves) {
        lifoSlot_.store(nullptr, std::memory_order_relaxed);
        return next;
      }
      if (Fiber* fiber = lifoSlot_.exchange(nullptr)) return fiber;
    }
    if (spawned_.size() == 0) return nullptr;
    lifoRuns_ = 0;
    return spawned_.popOne();
  }

  /// Moves the front to the back, and returns the next fiber from the back, or null.
  Fiber* popBack(bool noThieves) noexcept {
    owner_.assertOwner();
    lifoRuns_ = 0;
    if (lifoSlot_.load() || spawned_.size() != 0) demoteFront();
    Fiber* fiber = hasAffine() || injected_.size() != 0 ? popBackSlow()
                   : noThieves                          ? ring_.popWithoutThieves()
                                                        : ring_.pop();
    return fiber || preempted_.size() == 0 ? fiber : popPreempted();
  }

  [[nodiscard]] bool empty() const noexcept { return !hasNext() && !hasAffine() && surplus() == 0; }

  /// Moves about half of one of the victim's queues to this one. Returns how many.
  std::size_t stealFrom(RunQueue& victim) noexcept;
  /// Moves up to `count` of the victim's preempted fibers behind this queue's. Returns how many.
  std::size_t stealPreempted(RunQueue& victim, std::size_t count) noexcept;
  /// Moves all fibers that may leave this queue to another carrier's.
  void sendAllTo(RunQueue& other) noexcept;
  /// Moves all that may leave the other queue, except the preempted, to the head of this one.
  /// Returns how many.
  std::size_t adoptAllOf(RunQueue& other) noexcept;

  // Any thread may call these.

  void send(const FiberList& fibers) noexcept { injected_.push(fibers); }
  void sendAffine(Fiber& fiber) noexcept { affine_.push(FiberList(fiber)); }

  /// Returns how many fibers `stealFrom` could find.
  [[nodiscard]] std::size_t surplus() const noexcept {
    return ring_.size() + injected_.size() + spawned_.size() + preempted_.size();
  }

  [[nodiscard]] std::size_t preemptedCount() const noexcept { return preempted_.size(); }
  /// Takes the fiber that was preempted first, if any.
  Fiber* popPreempted() noexcept;
  [[nodiscard]] bool hasAffineFibers() const noexcept {
    return affine_.size() + ownAffineCount_.load() != 0;
  }

  [[nodiscard]] std::size_t size() const noexcept {
    return surplus() + (hasNext() ? 1 : 0) + affine_.size() + ownAffineCount_.load();
  }

  /// Adds the queued fibers to `seen`. It may omit carrier-affine ones, all of which have started.
  void showTo(QueuedFibers& seen) noexcept;

  [[nodiscard]] bool hasNext() const noexcept { return lifoSlot_.load() != nullptr; }
  Fiber* takeNext() noexcept { return hasNext() ? lifoSlot_.exchange(nullptr) : nullptr; }

 private:
  static constexpr unsigned lifoBudget = 32;
  static constexpr std::size_t maxSpawnBatch = 128;
  static constexpr std::size_t ringCapacity = 256;

  [[nodiscard]] bool hasAffine() const noexcept {
    return !ownAffine_.empty() || affine_.size() != 0;
  }
  void countOwnAffine() noexcept {
    ownAffineCount_.store(ownAffine_.size(), std::memory_order_relaxed);
  }
  FiberList takeAllMovable() noexcept;
  void demoteFront() noexcept;
  Fiber* popBackSlow() noexcept;
  Fiber* popMovable() noexcept;

  std::atomic<Fiber*> lifoSlot_{nullptr};  // Filled by the owner, emptied by anyone.
  unsigned lifoRuns_ = 0;
  bool affineRanLast_ = false;
  FiberList ownAffine_;
  std::atomic<std::size_t> ownAffineCount_{0};  // A hint for other threads.
  RunRing<Fiber, ringCapacity> ring_;
  alignas(cacheLine) SpawnStack spawned_;
  alignas(cacheLine) InjectQueue injected_;
  InjectQueue affine_;
  InjectQueue preempted_;
  OwnerCheck owner_;
  // The owner's space for moving fibers about, which must not come out of a fiber's stack.
  alignas(cacheLine) std::array<Fiber*, SpawnStack::capacity> transit_{};
};

}  // namespace weft::detail
