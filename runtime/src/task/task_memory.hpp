#pragma once

#include <cstddef>
#include <cstdint>

/// Memory for tasks. One thread often starts tasks that another ends, and malloc then takes a lock
/// for every block. Here each OS thread keeps a few blocks of each size, and they travel between
/// threads in magazines. What is kept is bounded; the rest goes back to `operator delete`.
namespace weft::detail::task_memory {

enum class SizeClass : std::uint8_t { uncached };

struct Block {
  void* memory;
  SizeClass sizeClass;
};

/// Gives the calling carrier its cache. If that thread ends, it must call `releaseCarrier` first.
void prepareCarrier() noexcept;
void releaseCarrier() noexcept;

Block allocate(std::size_t size);
void deallocate(Block block) noexcept;

}  // namespace weft::detail::task_memory
