#pragma once

#include <atomic>
#include <vector>

#include "sched/src/time/maintenance_job.hpp"

namespace weft::detail {

class CoreShared;
class Scheduler;

/// Looks at the carriers each millisecond while any of them is awake. It ends time slices, and
/// notices a carrier that is stuck in one fiber: the other carriers then take its queue, and the
/// unblocker its I/O.
class Monitor final : public MaintenanceJob {
 public:
  /// A carrier that is stuck for longer than this while fibers wait for it is stalled.
  static constexpr std::chrono::milliseconds stallLength{100};

  Monitor(Scheduler& scheduler, std::size_t carriers) : scheduler_(scheduler), seen_(carriers) {}

  /// A carrier must call this when it leaves the idle state. It has cleared its `asleep` and now
  /// reads `running_`; the monitor clears `running_` and then reads each `asleep`. One sees the
  /// other.
  void ensureRunning() noexcept;

  RealTime runIfDue(RealTime now) noexcept override;

 private:
  struct Seen {
    std::uint64_t switches = 0;
    std::uint64_t slices = 0;
    unsigned quietTicks = 0;
    unsigned ticksOfWaiting = 0;  // Consecutive ticks at which fibers waited behind a stuck one.
    std::chrono::nanoseconds cpuTimeWhenStuck{};
    RealTime askedAt;  // When the kernel was last asked whether the carrier is blocked.
    bool stalled = false;
    bool reported = false;
  };

  std::uint64_t observe(CoreShared& core, Seen& seen, RealTime now) noexcept;
  void watchForStall(CoreShared& core, Seen& seen, RealTime now) noexcept;
  static bool isHeldByFiber(const CoreShared& core, Seen& seen, RealTime now) noexcept;

  [[nodiscard]] bool allAsleep() const noexcept;

  Scheduler& scheduler_;
  std::vector<Seen> seen_;
  RealTime nextTick_;
  std::atomic<bool> running_{true};  // Written by the delay scheduler's thread.
};

}  // namespace weft::detail
