#pragma once

// Deferred reclamation. It lets a dump read threads that may be ending, at a cost to them of one
// load.
//
//   carrier:  take the fiber from its queue or stack; drop a reference; look for a guard
//   dump:     open a guard; look in the queues and stacks
//
// Dropping a reference is a full fence. So if the dump finds the fiber, whoever drops the last
// reference finds the reclaim guard, and leaves the freeing to it. Nobody waits for the dump.

#include <atomic>
#include <mutex>

#include "sched/src/base/adaptive_lock.hpp"

namespace weft::detail {

class Completion;

/// While a guard lives, no completion is freed. Guards exclude each other with an `AdaptiveLock`,
/// so the holder must be brief and must not park.
class ReclaimGuard {
 public:
  ReclaimGuard() noexcept;
  /// Tries to take the guards' lock without waiting. On success, pass the result to the
  /// constructor.
  static std::unique_lock<AdaptiveLock> tryLock() noexcept;
  explicit ReclaimGuard(std::unique_lock<AdaptiveLock> held) noexcept;
  ~ReclaimGuard();
  ReclaimGuard(const ReclaimGuard&) = delete;
  ReclaimGuard& operator=(const ReclaimGuard&) = delete;

  /// Call it after dropping the last reference. Returns true if a guard is open and will free the
  /// completion; otherwise the caller must.
  static bool deferFree(Completion& unused) noexcept {
    if (deferred.load() != closed && pushDeferred(unused)) return true;
    acquireEarlierGuards();
    return false;
  }

  /// Tells TSan that the guards which have ended came before this.
  static void acquireEarlierGuards() noexcept { tsanAcquireIfUninstrumented(&deferred); }

 private:
  static constexpr std::uintptr_t closed = 1;

  static bool pushDeferred(Completion& unused) noexcept;

  static std::atomic<std::uintptr_t> deferred;  // The head of the deferred list, or `closed`.
  std::unique_lock<AdaptiveLock> held_;
};

}  // namespace weft::detail
