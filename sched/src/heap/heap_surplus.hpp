#pragma once

#include <cstddef>
#include <cstdint>

/// Counts the memory that Weft's queues and tasks have freed and not taken again. glibc keeps such
/// memory for as long as one block above it is in use, unless it is told to trim its heap.
namespace weft::detail::heap_surplus {

// Any thread may call these.
void noteFreed(std::size_t bytes) noexcept;
void noteAllocated(std::size_t bytes) noexcept;

/// Returns zero while the surplus is too small to be worth trimming. Otherwise returns a number
/// that stays the same for as long as it is. The delay scheduler is woken when that begins.
[[nodiscard]] std::uint64_t presentSpell() noexcept;

/// Starts the count again.
void forget() noexcept;

}  // namespace weft::detail::heap_surplus
