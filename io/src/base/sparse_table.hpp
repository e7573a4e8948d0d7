#pragma once

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <bit>

#include "sched/src/base/kernel.hpp"

namespace weft::detail {

/// An entry for each number below 2^31, which starts as zero bytes and never moves or goes. It
/// takes memory only for the pages that are written, and needs no lock.
template <class Entry>
class SparseTable {
 public:
  /// Null if no entry near it has been made.
  Entry* find(unsigned number) noexcept {
    const Position at(number);
    Entry* chunk = chunks_[at.chunk].load();
    return chunk ? chunk + at.index : nullptr;
  }

  /// Null if there is no address space.
  Entry* make(unsigned number) noexcept {
    if (Entry* entry = find(number)) return entry;
    const Position at(number);
    const std::size_t bytes = (firstChunk << at.chunk) * sizeof(Entry);
    const long mapped = systemCall(SYS_mmap, nullptr, bytes, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped < 0) return nullptr;
    Entry* none = nullptr;
    if (!chunks_[at.chunk].compare_exchange_strong(none, std::bit_cast<Entry*>(mapped))) {
      systemCall(SYS_munmap, mapped, bytes);
    }
    return find(number);
  }

 private:
  // Each chunk is twice as long as the one before.
  static constexpr std::size_t firstChunk = 1024;

  struct Position {
    explicit Position(unsigned number) noexcept
        : chunk(std::bit_width(number / firstChunk + 1) - 1),
          index(number + firstChunk - (firstChunk << chunk)) {}

    std::size_t chunk;
    std::size_t index;
  };

  std::array<std::atomic<Entry*>, 23> chunks_{};
};

}  // namespace weft::detail
