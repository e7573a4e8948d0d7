#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "sched/src/base/adaptive_lock.hpp"
#include "sched/src/time/maintenance_job.hpp"
#include "stack_guards.hpp"
#include "stack_slab.hpp"

namespace weft::detail {

class DelayScheduler;

/// All stacks of the process. While it holds warm ones, it is a chore of the delay scheduler: a
/// stack that stays unused for a whole interval loses its pages, and an unused slab is unmapped.
class StackPool final : public MaintenanceJob {
 public:
  explicit StackPool(DelayScheduler& delay) : delay_(delay) {}

  /// The size that a stack of at least `requested` bytes gets: the next power of two.
  /// Throws `std::invalid_argument` outside the limits in `Stack`.
  static std::uint32_t sizeFor(std::size_t requested);

  enum class Demand : bool { usual, burst };

  /// Fills `out` with warm stacks. If there is none it gives one cold stack, or in a burst several.
  /// Returns how many: none if the address space or memory has run out.
  std::size_t take(std::uint32_t size, std::span<Stack*> out,
                   Demand demand = Demand::usual) noexcept;
  void give(std::span<Stack* const> stacks) noexcept;

  [[nodiscard]] StackGuards& guards() noexcept { return guards_; }

  /// Calls `visit` for each stack, used or not. Only one whose carrier is at rest keeps its owner.
  template <class Visitor>
  void forEachStack(Visitor visit) {
    const std::lock_guard held(lock_);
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

  IntrusiveList<StackSlab>& withRoom(std::uint32_t size) noexcept;
  void setFree(StackSlab& slab, std::uint64_t free) noexcept;
  Stack* takeFrom(StackSlab& slab) noexcept;
  Stack* takeFromNewSlab(std::uint32_t size) noexcept;
  bool trimNextSlab() noexcept;

  DelayScheduler& delay_;
  StackGuards guards_;

  AdaptiveLock lock_;
  std::vector<std::unique_ptr<StackSlab>> slabs_;
  // The slabs that have a free stack, by the logarithm of the size. Warm ones come first.
  std::array<IntrusiveList<StackSlab>, 31> withRoom_;
  std::size_t warmCount_ = 0;
  std::size_t trimCursor_ = 0;
  std::size_t visits_ = 0;
  bool keptForVisit_ = false;                      // This pass left an unused slab mapped.
  std::atomic<std::size_t> reservedBytes_{0};      // Written under the lock.
  std::atomic<RealTime> trimAt_{RealTime::max()};  // Written under the lock.
};

}  // namespace weft::detail
