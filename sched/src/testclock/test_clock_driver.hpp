#pragma once

// The scheduler's side of the test clock.
//
// To give the same result each time, a simulation leaves nothing to real time or to the kernel's
// scheduler. New fibers go to the first carrier and none migrates. Time slices are counted in
// calls. The clock is frozen, and that carrier, not the delay scheduler's thread, expires the
// timers: when it has nothing to run and nothing else is under way, it moves the clock to the next
// one.

#include <atomic>
#include <cstdint>

#include "sched/src/base/adaptive_lock.hpp"

namespace weft::detail {

class Fiber;
class Scheduler;

class TestClockDriver {
 public:
  static constexpr std::size_t carrier = 0;

  explicit TestClockDriver(Scheduler& scheduler) noexcept : scheduler_(scheduler) {}

  /// Not zero during a simulation, and different for each. Relaxed: the fibers that it concerns
  /// are started after it has changed.
  [[nodiscard]] std::uint32_t epoch() const noexcept {
    return epoch_.load(std::memory_order_relaxed);
  }
  [[nodiscard]] bool active() const noexcept { return epoch() != 0; }

  /// False if one is under way.
  [[nodiscard]] bool begin() noexcept;
  void end() noexcept;

  // On the simulation's carrier.

  /// When nothing can run and no timer is set, this fiber's wait times out.
  void supervise(Fiber& supervisor) noexcept;
  /// Parks until nothing else can run at the present time. Throws `Cancelled`.
  void settle();
  /// Whether a fiber that could give way should do so this time.
  [[nodiscard]] bool sliceUsedUp() noexcept { return ++calls_ % callsPerSlice == 0; }
  /// For a carrier with an empty queue. False if it has to wait for other threads.
  bool step() noexcept;
  [[nodiscard]] bool hasNews() const noexcept { return news_.load(); }

  /// For any thread: something that kept the clock still may have ended.
  void reconsider() noexcept;

 private:
  static constexpr std::uint32_t callsPerSlice = 1024;

  [[nodiscard]] bool othersAtRest() noexcept;
  bool wakeSettling() noexcept;

  Scheduler& scheduler_;
  std::atomic<std::uint32_t> epoch_{0};  // Written under the lock.
  std::atomic<bool> news_{false};        // Set by anyone, cleared by `step`.
  AdaptiveLock lock_;
  std::uint32_t lastEpoch_ = 0;
  WaitQueue settling_;
  // The carrier's.
  Fiber* supervisor_ = nullptr;
  std::uint32_t calls_ = 0;
};

}  // namespace weft::detail
