#pragma once

#include <array>
#include <span>

#include "sched/src/base/adaptive_lock.hpp"
#include "sched/src/base/counter.hpp"
#include "stack_slab.hpp"

namespace weft::detail {

/// The free stacks of the slabs that a few neighbouring carriers have mapped. Its lock guards those
/// slabs' masks.
class alignas(cacheLine) StackShard {
 public:
  struct Taken {
    std::size_t count = 0;
    bool cold = false;  ///< None of them has pages.
  };

  /// Fills `out` with warm stacks. If there is none it gives up to `maxCold` cold ones.
  Taken take(std::uint32_t size, std::span<Stack*> out, std::size_t maxCold) noexcept;
  /// Makes a new slab this shard's, and takes its first stack.
  Stack& adopt(StackSlab& slab) noexcept;
  /// Takes back stacks of its own that have been used.
  void give(std::span<Stack* const> stacks) noexcept;
  /// Takes back stacks that have no pages.
  void giveCold(StackSlab& slab, std::uint64_t stacks) noexcept;

  // For trimming.

  /// Whether all of the slab's stacks have been free since the last trim.
  [[nodiscard]] bool unused(const StackSlab& slab) noexcept;
  /// Forgets the slab if it is `unused`, and returns whether it was.
  [[nodiscard]] bool dropIfUnused(StackSlab& slab) noexcept;
  /// Takes the stacks that have been warm and free since the last call.
  [[nodiscard]] std::uint64_t takeAged(StackSlab& slab) noexcept;
  [[nodiscard]] bool hasWarm() noexcept;

  /// How often carriers have taken the lock, to take stacks or give them.
  [[nodiscard]] std::uint64_t visits() const noexcept { return visits_.read(); }

 private:
  IntrusiveList<StackSlab>& withRoom(std::uint32_t size) noexcept WEFT_REQUIRES(lock_);
  void setFree(StackSlab& slab, std::uint64_t free) noexcept WEFT_REQUIRES(lock_);
  Stack& takeFrom(StackSlab& slab) noexcept WEFT_REQUIRES(lock_);

  AdaptiveLock lock_;
  // The slabs that have a free stack, by the logarithm of the size. Warm ones come first.
  std::array<IntrusiveList<StackSlab>, 31> withRoom_ WEFT_GUARDED_BY(lock_);
  std::size_t warmCount_ WEFT_GUARDED_BY(lock_) = 0;
  Counter visits_;  // Written under the lock.
};

}  // namespace weft::detail
