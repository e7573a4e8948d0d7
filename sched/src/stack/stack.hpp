#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <weft/detail/wait_state.hpp>

#include "packed_words.hpp"
#include "sched/src/context/context.hpp"

namespace weft::detail {

class Fiber;
struct StackSlab;

/// One fiber stack, above its guard. The record lives in the stack's slab.
struct Stack {
  static constexpr std::size_t guardSize = std::size_t{64} << 10;
  static constexpr std::size_t minSize = std::size_t{16} << 10;
  static constexpr std::size_t maxSize = std::size_t{1} << 30;

  // A word that the last owner of a stack left behind could pin the next one. So the top of a used
  // stack is cleared, as far down as that owner was when it parked, within these bounds.
  static constexpr std::uint16_t leastCleared = 4096;
  static constexpr std::uint16_t mostCleared = 16384;

  enum class Guard : std::uint8_t {
    unset,       // Never used.
    permanent,   // The kernel's guard markers.
    everywhere,  // The same, over the whole stack, while it hibernates.
    absent,      // From here on, the states of an mprotect guard.
    resting,
    inUse,
  };

  [[nodiscard]] std::byte* top() const noexcept { return bottom + size; }
  [[nodiscard]] std::byte* guardBottom() const noexcept { return bottom - guardSize; }
  [[nodiscard]] std::span<std::byte> bytes() const noexcept { return {bottom, size}; }

  /// The lower bits of a suspendSeq tell apart those of one millisecond.
  static constexpr unsigned suspendTimeShift = 20;

  /// Zero while the owner runs, and otherwise when it stopped. Another thread that reads the same
  /// suspendSeq before and after reading the stack has seen it at rest.
  [[nodiscard]] std::uint64_t suspendSeq() const noexcept { return context.suspendSeq.load(); }

  /// Publishes the saved context.
  void markSuspended(std::uint64_t time, std::uint64_t serial) noexcept {
    context.suspendSeq.store(time | serial % (1U << suspendTimeShift), std::memory_order_release);
  }

  // The owner's state is here so that a task pays nothing for it while it is queued.
  Context context;
  std::byte* bottom = nullptr;
  std::uint32_t size = 0;
  std::uint16_t staleBytes = 0;  // How much of the top the next owner should clear.
  std::atomic<Guard> guard{Guard::unset};
  bool awaitsTrim = false;  // Its owner has run since the last trim. For whoever has the owner.

  std::atomic<Fiber*> owner{nullptr};  // Written by its carrier.
  void* keyValues = nullptr;           // The owner's, for the hooks.
  PackedWords hibernated;              // Its live words, while it hibernates.
  StackSlab* slab = nullptr;
  mutable AdaptiveLock hibernationLock;  // Guards `hibernated`, and whether the stack can be read.
  std::uint32_t guardIndex = 0;          // Its place in `StackGuards`.
  // Of the simulation whose fiber owns it. Its carrier writes it.
  std::atomic<std::uint32_t> epoch{0};
};

}  // namespace weft::detail
