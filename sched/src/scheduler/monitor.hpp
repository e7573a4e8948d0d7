#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "sched/src/time/maintenance_job.hpp"

namespace weft::detail {

class CoreShared;
class Scheduler;

/// Looks at the carriers each millisecond while any of them is running. The longer one goes without
/// a switch, the more is done about it:
///
///   a tick:     its slice expires, and if other fibers wait, it is preempted
///   two ticks:  it is stuck; the other carriers take its queue, and the unblocker its I/O
///   then:       if it is blocked in the kernel, or cannot be preempted, it is held, and a spare
///               carrier may stand in
///   100 ms:     if fibers still wait for it, that is a stall
class Monitor final : public MaintenanceJob {
 public:
  /// A carrier that is stuck for longer than this while fibers wait for it is stalled.
  static constexpr std::chrono::milliseconds stallLength{100};

  /// `cores` includes all the spares that there may be.
  Monitor(Scheduler& scheduler, std::size_t cores) : scheduler_(scheduler), seen_(cores) {}

  /// A carrier must call this when it leaves the idle state. It has cleared its `asleep` and now
  /// reads `running_`; the monitor clears `running_` and then reads each `asleep`. One sees the
  /// other.
  void ensureRunning() noexcept;

  /// Whether, at the last tick, a stuck carrier had fibers that others could take.
  [[nodiscard]] bool anyStuckWithWork() const noexcept { return anyStuckWithWork_.load(); }

  RealTime runIfDue(RealTime now) noexcept override;

 private:
  /// What is known of a carrier since its last switch.
  struct Run {
    unsigned quietTicks = 0;
    unsigned ticksOfWaiting = 0;  // Consecutive ticks at which fibers waited behind a stuck one.
    std::chrono::nanoseconds cpuTimeWhenStuck{};
    std::optional<std::chrono::nanoseconds> cpuTimeWhenWanted;  // When others began to wait.
    std::optional<std::chrono::nanoseconds> cpuTimeAtLastLook;
    RealTime lastLook;
    bool blocked = false;
    bool stalled = false;
    bool reported = false;
  };

  struct Seen {
    std::uint64_t switches = 0;
    std::uint64_t slices = 0;
    std::uint64_t sleeps = 0;
    unsigned ticksStarting = 0;
    RealTime askedAt;  // When the kernel was last asked about a stall.
    Run run;
  };

  bool tick(RealTime now) noexcept;
  std::uint64_t observe(CoreShared& core, Seen& seen, RealTime now) noexcept;
  void preemptIfOthersWait(CoreShared& core, const Seen& seen, bool movableWorkWaits) noexcept;
  bool isHeld(const CoreShared& core, Run& run, RealTime now) noexcept;
  bool isStuckStarting(const CoreShared& core, Seen& seen) const noexcept;
  void watchForStall(CoreShared& core, Seen& seen, RealTime now) noexcept;
  static bool isHeldByFiber(const CoreShared& core, Seen& seen, RealTime now) noexcept;

  [[nodiscard]] bool nothingRuns() const noexcept;

  Scheduler& scheduler_;
  std::vector<Seen> seen_;
  RealTime nextTick_;
  std::atomic<bool> anyStuckWithWork_{false};  // Written by the delay scheduler's thread.
  std::atomic<bool> running_{true};            // Written by the delay scheduler's thread.
};

}  // namespace weft::detail
