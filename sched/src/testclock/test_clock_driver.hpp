#pragma once

// The scheduler's side of the test clock.
//
// To give the same result each time, a run under the test clock leaves nothing to real time or to
// the kernel's scheduler. New fibers go to the first carrier and none migrates. Time slices are
// counted in calls. The clock is frozen, and that carrier, not the delay scheduler's thread,
// expires the timers: when it has nothing to run and nothing else is under way, it moves the clock
// to the next one.

#include <atomic>
#include <cstdint>

#include "sched/src/base/adaptive_lock.hpp"
#include "sched/src/scheduler/scheduling_policy.hpp"

namespace weft::detail {

class BlockingPools;
class Fiber;
class Scheduler;

class TestClockDriver final : public SchedulingPolicy {
 public:
  TestClockDriver(Scheduler& scheduler, BlockingPools& pools) noexcept
      : scheduler_(scheduler), pools_(pools) {}

  /// Freezes the clock and installs the driver. Returns false if a test clock is already running.
  [[nodiscard]] bool begin() noexcept;
  void end() noexcept;

  [[nodiscard]] std::uint32_t epoch() const noexcept override { return epoch_.load(); }
  void reconsider() noexcept override;

  // Only the test clock's carrier may call these.

  /// When nothing can run and no timer is set, this fiber's wait times out.
  void supervise(Fiber& supervisor) noexcept;
  /// Parks until nothing else can run at the present time. Throws `Cancelled`.
  void settle();
  [[nodiscard]] bool sliceUsedUp() noexcept override { return ++calls_ % callsPerSlice == 0; }
  bool step() noexcept override;
  [[nodiscard]] bool hasNews() const noexcept override { return news_.load(); }

 private:
  static constexpr std::uint32_t callsPerSlice = 1024;

  [[nodiscard]] bool othersAtRest() noexcept;
  bool wakeSettling() noexcept;

  Scheduler& scheduler_;
  BlockingPools& pools_;
  std::atomic<std::uint32_t> epoch_{0};  // Written under the lock.
  std::atomic<bool> news_{false};        // Set by anyone, cleared by `step`.
  AdaptiveLock lock_;

  WaitQueue settling_ WEFT_GUARDED_BY(lock_);
  // Only the test clock's carrier uses these.
  Fiber* supervisor_ = nullptr;
  std::uint32_t calls_ = 0;
};

}  // namespace weft::detail
