#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "sched/src/base/adaptive_lock.hpp"
#include "sched/src/time/maintenance_job.hpp"
#include "stack_guards.hpp"
#include "stack_shard.hpp"

namespace weft::detail {

class DelayScheduler;

/// All stacks of the process. While it holds warm ones, the delay scheduler's thread trims it. A
/// stack that stays unused for a whole interval loses its pages, and an unused slab is unmapped.
class StackPool final : public MaintenanceJob {
 public:
  static constexpr std::size_t carriersPerShard = 4;

  StackPool(DelayScheduler& delay, std::size_t carriers)
      : delay_(delay), shards_((carriers - 1) / carriersPerShard + 1) {}

  /// The size that a stack of at least `requested` bytes gets: the next power of two.
  /// Throws `std::invalid_argument` outside the limits in `Stack`.
  static std::uint32_t sizeFor(std::size_t requested);

  enum class Demand : bool { usual, burst };

  /// Fills `out` with warm stacks. If there is none it gives one cold stack, or in a burst several.
  /// Returns how many: none if the address space or memory has run out.
  std::size_t take(std::size_t carrier, std::uint32_t size, std::span<Stack*> out,
                   Demand demand = Demand::usual) noexcept;
  void give(std::span<Stack* const> stacks) noexcept;

  [[nodiscard]] std::span<const StackShard> shards() const noexcept { return shards_; }
  [[nodiscard]] StackGuards& guards() noexcept { return guards_; }

  /// Calls `visit` for each stack, used or not. Only one whose carrier is at rest keeps its owner.
  template <class Visitor>
  void forEachStack(Visitor visit) {
    const LockGuard held(lock_);
    for (const auto& slab : slabs_) {
      for (const Stack& stack : slab->stacks) visit(stack);
    }
  }

  /// For a signal handler. Null if there is none, or if the lock is not to be had.
  [[nodiscard]] Stack* stackAt(const std::byte* address) noexcept;

  /// While one lives, slabs stay mapped and keep their numbers.
  class Visit {
   public:
    explicit Visit(StackPool& pool) noexcept;
    ~Visit();
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;

    [[nodiscard]] std::size_t slabCount() const noexcept;
    [[nodiscard]] StackSlab& slab(std::size_t number) const noexcept;

   private:
    StackPool& pool_;
  };

  [[nodiscard]] std::size_t reservedBytes() const noexcept { return reservedBytes_.load(); }
  /// Exact for up to 64 slabs, and beyond that an estimate from that many.
  [[nodiscard]] std::size_t residentBytes();

  RealTime runIfDue(RealTime now) noexcept override;

 private:
  friend struct DebuggerLayout;

  Stack* takeFromNewSlab(StackShard& shard, std::uint32_t size) noexcept;
  bool planTrim() noexcept;
  bool trimNextSlab() noexcept;

  DelayScheduler& delay_;
  StackGuards guards_;

  std::vector<StackShard> shards_;

  AdaptiveLock lock_;  // A carrier takes it only to add a slab.
  std::vector<std::unique_ptr<StackSlab>> slabs_ WEFT_GUARDED_BY(lock_);
  std::size_t trimCursor_ WEFT_GUARDED_BY(lock_) = 0;
  std::size_t visits_ WEFT_GUARDED_BY(lock_) = 0;
  bool keptForVisit_ WEFT_GUARDED_BY(lock_) = false;  // This pass left an unused slab mapped.
  std::atomic<std::size_t> reservedBytes_{0};         // Written under the lock.
  std::atomic<RealTime> trimAt_{RealTime::max()};  // Anybody plans a trim, and the trim clears it.
};

}  // namespace weft::detail
