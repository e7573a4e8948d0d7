#pragma once

// Deferred reclamation. It lets a dump read threads that may be ending, at a cost to them of one
// load.
//
//   carrier:  take the fiber from its queue or stack; drop a reference; look for a guard
//   dump:     open a guard; look in the queues and stacks
//
// Dropping a reference is a full fence. So if the dump finds the fiber, whoever drops the last
// reference finds the reclaim guard, and leaves the freeing to the last guard that ends. Nobody
// waits for the dump.

#include <atomic>
#include <cstdint>

#include "sched/src/base/critical_section.hpp"
#include "sched/src/base/sanitizers.hpp"

namespace weft::detail {

class Completion;

/// While any guard lives, no completion is freed. The holder must be brief and must not park. It
/// holds no lock, so a dump may allocate under one.
class ReclaimGuard {
 public:
  ReclaimGuard() noexcept;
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
  CriticalSection notPreempted_;
};

}  // namespace weft::detail
