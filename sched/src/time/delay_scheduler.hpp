#pragma once

// The thread that owns every deadline. Timers live in one wheel for each carrier, so arming and
// disarming take a lock that only this thread also wants.
//
// It sleeps until the earliest deadline and publishes that in `plannedWake_`; whoever arms an
// earlier one wakes it. While it is awake and reading the wheels the plan is "never", so a timer
// that goes into a wheel it has already read still makes it look again.
//
// One more wheel is keyed by wall time. Each plan converts its earliest time afresh, so a wall
// clock that jumps needs only a `wake`, which the unblocker makes when the kernel tells it of the
// jump.

#include <atomic>
#include <vector>

#include "deferred_wake.hpp"
#include "maintenance_job.hpp"
#include "sched/src/base/adaptive_lock.hpp"
#include "sched/src/base/histogram.hpp"
#include "timer_wheel.hpp"

namespace weft::detail {

class DelayScheduler {
 public:
  explicit DelayScheduler(std::size_t shards) : shards_(shards + 1) {
    for (Shard& shard : shards_) shard.wheel.beginAt(Clock::now());
  }

  /// Call it before `run`. Jobs run after the timers, in the order in which they were added.
  void addMaintenanceJob(MaintenanceJob& job) { jobs_.push_back(&job); }

  /// Timers of one shard expire in order of time, and equal ones in order of arming.
  void arm(Timer& timer, Clock::time_point due, std::size_t shard) noexcept;
  /// The same for a time of `Clock::wallNow`. All such timers are in one shard.
  void arm(Timer& timer, WallTime due) noexcept;
  /// Removes a timer, which must have been armed. Returns false if its `claimExpiry` has been
  /// called.
  bool disarm(Timer& timer) noexcept;

  [[nodiscard]] DelayHistogram lateness() const noexcept {
    DelayHistogram total;
    for (const Shard& shard : shards_) shard.lateness.addTo(total);
    return total;
  }

  /// Makes the thread look at the clock, the timers and the maintenance jobs again.
  void wake() noexcept;

  /// See `DeferredWake::defer`.
  void defer(DeferredWake& waiters, DeferredWake::Wake call) noexcept;

  // Only the delay scheduler's thread may call these, or the test clock while time is frozen.

  /// Expires one batch from each shard, so that a crowded one does not hold up the others.
  std::size_t expireDue(Clock::time_point now) noexcept;
  [[nodiscard]] Clock::time_point earliest() noexcept;

  /// The thread's body.
  [[noreturn]] void run() noexcept;

 private:
  struct alignas(cacheLine) Shard {
    AdaptiveLock lock;
    TimerWheel wheel WEFT_GUARDED_BY(lock);
    Histogram lateness;
  };

  enum State : std::uint32_t { awake, asleep, woken };

  [[nodiscard]] bool onWallClock(const Shard& shard) const noexcept {
    return &shard == &shards_.back();
  }
  Clock::time_point readWallClock(Shard& wall) noexcept WEFT_REQUIRES(wall.lock);
  void runDeferredWakes() noexcept;
  RealTime runTimers() noexcept;
  void sleepUntil(RealTime time) noexcept;

  std::vector<Shard> shards_;  // The last is for the wall clock.
  // Guarded by that shard's lock. Its wheel has no later base than this.
  Clock::time_point lastWallReading_ = Clock::time_point::max();
  std::vector<MaintenanceJob*> jobs_;
  // Written by the thread itself.
  alignas(cacheLine) std::atomic<RealTime> plannedWake_{RealTime::max()};
  // Any thread sets `woken`; the thread itself sets the others.
  std::atomic<std::uint32_t> state_{awake};
  // A stack. Any thread pushes, and the thread itself takes them all.
  std::atomic<DeferredWake*> deferred_{nullptr};
};

}  // namespace weft::detail
