#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "context.hpp"

namespace weft::detail {

class Fiber;
struct StackSlab;

/// One fiber stack, above its guard. The record lives in the stack's slab.
struct Stack {
  static constexpr std::size_t guardSize = std::size_t{64} << 10;
  static constexpr std::size_t minSize = std::size_t{16} << 10;
  static constexpr std::size_t maxSize = std::size_t{1} << 30;

  enum class Guard : std::uint8_t {
    unset,      // Never used.
    permanent,  // The kernel's guard markers.
    absent,     // From here on, the states of an mprotect guard.
    resting,
    inUse,
  };

  [[nodiscard]] std::byte* top() const noexcept { return bottom + size; }
  [[nodiscard]] std::byte* guardBottom() const noexcept { return bottom - guardSize; }
  [[nodiscard]] std::span<std::byte> bytes() const noexcept { return {bottom, size}; }

  /// The lower bits of a stamp tell apart those of one millisecond.
  static constexpr unsigned stampShift = 20;

  // The owner's state, which is here so that a task pays nothing for it while it is queued.
  Context context;
  void* keyValues = nullptr;  // For the hooks.
  // Zero while the owner runs, and otherwise when it stopped. Its carrier writes it. Another thread
  // that reads the same stamp before and after reading the stack has seen it at rest.
  std::atomic<std::uint64_t> stamp{0};
  std::atomic<Fiber*> owner{nullptr};  // Written by its carrier.

  std::byte* bottom = nullptr;
  StackSlab* slab = nullptr;
  std::uint32_t size = 0;
  std::uint32_t guardIndex = 0;  // Its place in `StackGuards`.
  std::uint32_t staleBytes = 0;  // How much of the top the next owner should clear.
  std::atomic<std::uint32_t> epoch{
      0};  // Of the simulation whose fiber owns it. Its carrier writes it.
  std::atomic<Guard> guard{Guard::unset};
};

}  // namespace weft::detail
