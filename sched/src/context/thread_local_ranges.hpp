#pragma once

// The migration check.
//
// A compiler may keep the address of errno, of a thread_local or of the thread descriptor in a
// register or a stack slot across any call. A fiber that resumed on another carrier would then use
// the first carrier's copy. So before a started fiber changes carrier, its saved registers and live
// stack are searched for a word that points into the old carrier's thread-local storage, and if
// there is one it stays for this wake-up. A stale word can only keep a fiber back, never let it go.
//
// The storage has two parts:
//  - glibc puts the descriptor and the blocks of all libraries loaded at start at the top of the
//    thread's stack mapping, above its first frame.
//  - A library from dlopen gets a heap block when the thread first touches one of its variables,
//    which may be just before the fiber parks. Asking the loader at every switch is too slow, so
//    the carrier watches the thread's table of blocks (the DTV) and asks only when that changed.

#include <array>
#include <cstdint>
#include <span>

#include "context.hpp"
#include "sched/src/base/adaptive_lock.hpp"

namespace weft::detail {

class ThreadLocalRanges {
 public:
  /// On the carrier's thread. Thread-local storage lies between `begin` and `end`.
  void attach(const void* begin, const void* end) noexcept;

  /// On the carrier's thread, after a fiber has run and before another carrier can have it.
  void update() noexcept {
    if (tableFingerprint() != fingerprint_) [[unlikely]]
      askLoader();
  }

  /// Whether a suspended context may be holding an address in these ranges. For any thread.
  [[nodiscard]] bool mayBeHeldBy(const Context& context, std::span<std::byte> stack) noexcept;

 private:
  struct Range {
    std::uintptr_t first = 0;
    std::uintptr_t last = 0;  // One past the block: a loop may hold only its end.
  };

  [[nodiscard]] std::uintptr_t tableFingerprint() const noexcept;
  void askLoader() noexcept;
  void addLate(Range range) noexcept;

  Range fixed_;

  // The carrier's own.
  std::uintptr_t fingerprint_ = 0;
  std::size_t firstUntouchedModule_ = 0;
  std::size_t endUntouchedModule_ = 0;

  AdaptiveLock lock_;
  std::atomic<std::size_t> lateCount_{0};  // Written by the carrier under the lock.
  std::array<Range, 32> late_{};
};

}  // namespace weft::detail
