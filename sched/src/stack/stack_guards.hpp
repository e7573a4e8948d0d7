#pragma once

// No fiber runs without a guard below its stack. There are two schemes.
//
// Guard markers (MADV_GUARD_INSTALL, Linux 6.13) live in the page tables, cost no mapping, and stay
// for the life of the slab.
//
// Without them a guard is an mprotect range, which costs two of the process's vm.max_map_count
// mappings. Only a running fiber can overflow, so a bounded set of stacks is guarded and a fiber
// that finds its guard gone takes one from a resting stack:
//
//   absent --(its carrier, under the lock)--> inUse <--(its carrier)--> resting
//   resting --(any carrier, under the lock)--> absent
//
// The two ways out of `resting` are compare-and-swaps, so a guard is never taken from a stack that
// is being entered. The loser of that race waits for the lock, and so for the mprotect call.

#include <span>
#include <vector>

#include "sched/src/base/adaptive_lock.hpp"
#include "stack.hpp"

namespace weft::detail {

class StackGuards {
 public:
  static constexpr std::size_t maxBatch = 16;

  StackGuards();

  /// Call it before a stack's first use. Returns false if the kernel is out of memory.
  [[nodiscard]] bool install(Stack& stack) noexcept;

  /// Guards stacks that have no pages yet, in one system call, if
  /// the kernel allows that.
  void prepare(std::span<Stack* const> stacks) const noexcept;
  [[nodiscard]] bool preparesBatches() const noexcept { return batches_ && usesMarkers(); }

  /// Call it before a fiber runs on the stack. Returns false if the guard is gone, and the caller
  /// must then call `enterSlow`.
  [[nodiscard]] static bool tryEnter(Stack& stack) noexcept {
    // Relaxed: `permanent` never changes, and otherwise the exchange decides.
    if (stack.guard.load(std::memory_order_relaxed) == Stack::Guard::permanent) return true;
    auto expected = Stack::Guard::resting;
    return stack.guard.compare_exchange_strong(expected, Stack::Guard::inUse);
  }

  /// Gives the stack a guard. Returns false if the process has no mapping left and no guard can be
  /// spared.
  [[nodiscard]] bool enterSlow(Stack& stack) noexcept;

  /// Call it after the fiber has left the stack.
  static void leave(Stack& stack) noexcept {
    // Relaxed: only this carrier changes `inUse`.
    if (stack.guard.load(std::memory_order_relaxed) == Stack::Guard::inUse) [[unlikely]] {
      stack.guard.store(Stack::Guard::resting);
    }
  }

  /// Call it before the stack is unmapped.
  void forget(Stack& stack) noexcept;

  [[nodiscard]] bool usesMarkers() const noexcept { return markers_.load(); }

 private:
  bool evictOne() noexcept WEFT_REQUIRES(lock_);
  void unlist(Stack& stack) noexcept WEFT_REQUIRES(lock_);

  std::atomic<bool> markers_;  // Cleared by whichever carrier sees the kernel refuse them.
  bool batches_;
  std::size_t budget_;
  AdaptiveLock lock_;
  std::vector<Stack*> guarded_ WEFT_GUARDED_BY(lock_);
  std::size_t hand_ WEFT_GUARDED_BY(lock_) = 0;
};

}  // namespace weft::detail
