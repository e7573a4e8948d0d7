#pragma once

// Lets a dump read threads that may be ending, at no cost to them but one load.
//
//   a carrier:  takes the fiber from its queue or its stack; drops a reference; looks for a
//   reclaimGuard a dump:     opens a reclaim guard; looks in the queues and stacks
//
// Dropping a reference is a full fence. So if the dump finds the fiber, whoever drops the last
// reference finds the reclaim guard, and leaves the freeing to it. Nobody waits for the dump.

#include <atomic>
#include <mutex>

#include "sched/src/base/adaptive_lock.hpp"

namespace weft::detail {

class Completion;

/// While one lives, no completion is freed. There is one at a time, and each must be brief.
class ReclaimGuard {
 public:
  ReclaimGuard() noexcept;
  /// For a thread that must not wait for its turn.
  static std::unique_lock<AdaptiveLock> tryLock() noexcept;
  explicit ReclaimGuard(std::unique_lock<AdaptiveLock> turn) noexcept;
  ~ReclaimGuard();
  ReclaimGuard(const ReclaimGuard&) = delete;
  ReclaimGuard& operator=(const ReclaimGuard&) = delete;

  /// For one that has no references left. True if a reclaim guard will free it.
  static bool deferFree(Completion& unused) noexcept {
    if (deferred.load() != closed && spare(unused)) return true;
    acquireEarlierGuards();
    return false;
  }

  /// Tells TSan that the reprieves which have ended came before this.
  static void acquireEarlierGuards() noexcept { tsanAcquireIfUninstrumented(&deferred); }

 private:
  static constexpr std::uintptr_t closed = 1;

  static bool spare(Completion& unused) noexcept;

  static std::atomic<std::uintptr_t> deferred;  // The newest, or null, or `closed`.
  std::unique_lock<AdaptiveLock> turn_;
};

}  // namespace weft::detail
