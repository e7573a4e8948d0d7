#pragma once

// Lets a dump read threads that may be ending, at no cost to them but one load.
//
//   a carrier:  takes the fiber from its queue or its stack; drops a reference; looks for a
//   reprieve a dump:     opens a reprieve; looks in the queues and stacks
//
// Dropping a reference is a full fence. So if the dump finds the fiber, whoever drops the last
// reference finds the reprieve, and leaves the freeing to it. Nobody waits for the dump.

#include <atomic>
#include <mutex>

#include "sched/src/base/adaptive_lock.hpp"

namespace weft::detail {

class Completion;

/// While one lives, no completion is freed. There is one at a time, and each must be brief.
class Reprieve {
 public:
  Reprieve() noexcept;
  /// For a thread that must not wait for its turn.
  static std::unique_lock<ShortLock> tryForTurn() noexcept;
  explicit Reprieve(std::unique_lock<ShortLock> turn) noexcept;
  ~Reprieve();
  Reprieve(const Reprieve&) = delete;
  Reprieve& operator=(const Reprieve&) = delete;

  /// For one that has no references left. True if a reprieve will free it.
  static bool covers(Completion& unused) noexcept {
    if (spared.load() != closed && spare(unused)) return true;
    noteEarlierOnes();
    return false;
  }

  /// Tells TSan that the reprieves which have ended came before this.
  static void noteEarlierOnes() noexcept { noteAcquire(&spared); }

 private:
  static constexpr std::uintptr_t closed = 1;

  static bool spare(Completion& unused) noexcept;

  static std::atomic<std::uintptr_t> spared;  // The newest, or null, or `closed`.
  std::unique_lock<ShortLock> turn_;
};

}  // namespace weft::detail
