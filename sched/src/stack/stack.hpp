#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <weft/detail/wait_state.hpp>

#include "packed_words.hpp"
#include "sched/src/base/kernel.hpp"
#include "sched/src/context/context.hpp"
#include "sched/src/glibc/thread_context.hpp"

namespace weft::detail {

class Fiber;
struct StackSlab;

/// One fiber stack, between its guard and its thread context. The record lives in the stack's slab.
struct Stack {
  static constexpr std::size_t guardSize = std::size_t{64} << 10;
  static constexpr std::size_t maxColour = 1024;
  static constexpr std::size_t minSize = std::size_t{16} << 10;
  static constexpr std::size_t maxSize = std::size_t{1} << 30;

  enum class Guard : std::uint8_t {
    unset,       // Never used.
    permanent,   // The kernel's guard markers.
    everywhere,  // The same, over the whole stack, while it hibernates.
    absent,      // From here on, the states of an mprotect guard.
    resting,
    inUse,
  };

  /// What a stack of this size takes above its guard, with its thread context, in whole pages.
  static std::size_t extentFor(std::size_t size) noexcept {
    const std::size_t context = glibc::ThreadContext::footprint() + maxColour;
    return size + (context + pageSize() - 1) / pageSize() * pageSize();
  }

  /// Sets the stack's place. Neighbours should have different `colour`s, which shift their tops, or
  /// the hot words of all stacks would compete for the same few sets of the CPU's cache.
  void place(std::byte* guardStart, std::size_t nominalSize, std::size_t colour) noexcept {
    bottom = guardStart + guardSize;
    size = static_cast<std::uint32_t>(nominalSize);
    std::byte* contextStart = thread.placeBelow(end() - colour * cacheLine % maxColour);
    usable = static_cast<std::uint32_t>(contextStart - bottom) / 16 * 16;
    context.threadPointer = thread.pointer();
  }

  /// Call it before a fiber starts here, off any fiber. Returns false if there is no memory.
  [[nodiscard]] bool ensureContext() noexcept {
    return thread.exists() || thread.create(withContext());
  }

  [[nodiscard]] std::byte* top() const noexcept { return bottom + usable; }
  [[nodiscard]] std::byte* end() const noexcept { return bottom + extentFor(size); }
  [[nodiscard]] std::span<std::byte> withContext() const noexcept { return {bottom, end()}; }
  [[nodiscard]] std::byte* guardBottom() const noexcept { return bottom - guardSize; }
  [[nodiscard]] std::span<std::byte> bytes() const noexcept { return {bottom, usable}; }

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
  std::uint32_t size = 0;    // As asked for.
  std::uint32_t usable = 0;  // A little more, up to the thread context.

  std::atomic<Fiber*> owner{nullptr};  // Written by its carrier.
  glibc::ThreadContext thread;
  PackedWords hibernated;  // Its live words, while it hibernates.
  StackSlab* slab = nullptr;
  mutable AdaptiveLock hibernationLock;  // Guards `hibernated`, and whether the stack can be read.
  std::uint32_t guardIndex = 0;          // Its place in `StackGuards`.
  std::atomic<Guard> guard{Guard::unset};
  bool awaitsTrim = false;  // Its owner has run since the last trim. See `Fiber::setTrimmed`.
                            // Of the simulation whose fiber owns it. Its carrier writes it.
  std::atomic<std::uint32_t> epoch{0};
  std::uint32_t valgrindId = 0;
};

}  // namespace weft::detail
