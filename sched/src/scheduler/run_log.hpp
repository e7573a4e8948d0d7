#pragma once

// What one carrier notes of its fibers' turns: how long they waited for them, how long those of
// executors' tasks lasted, and during a trace each single one.
//
// Reading the clock costs as much as a switch. So a busy carrier times one wait in so many and
// counts it that many times, and other turns cost a countdown and two tests.

#include <bit>
#include <vector>

#include "sched/src/base/adaptive_lock.hpp"
#include "sched/src/base/histogram.hpp"
#include "sched/src/fiber/fiber.hpp"

namespace weft::detail {

/// The last two leave work for the carrier's own stack. `hibernate` parks.
enum class SuspendReason : std::uint8_t { park, yield, end, errand, hibernate };

struct TracedRun {
  std::uint64_t fiber = 0;
  RealTime begin;
  RealTime end = RealTime::max();
  SuspendReason departure{};
  WaitReason reason{};
  std::uint8_t nameSize = 0;
  std::array<char, 37> name{};
};

class RunLog {
 public:
  // For the carrier.

  void noteQueued(Fiber& fiber) noexcept {
    if (keepsBooks && --untilSample_ == 0) [[unlikely]]
      sample(fiber);
  }

  void noteBegin(Fiber& fiber) noexcept {
    // Relaxed: `begin` looks again under the lock.
    if (keepsBooks && (std::bit_cast<std::uint64_t>(fiber.timing_) != 0 ||
                       tracing_.load(std::memory_order_relaxed))) [[unlikely]]
      begin(fiber);
  }

  void noteEnd(Fiber& fiber, SuspendReason departure) noexcept {
    if (keepsBooks && (fiber.timing_.timesRuns || tracing_.load(std::memory_order_relaxed)))
        [[unlikely]]
      end(fiber, departure);
  }

  // For any thread.

  /// For one that queues the fiber and is no carrier.
  static void noteQueuedAt(Fiber& fiber, RealTime time, unsigned weightShift = 0) noexcept;
  [[nodiscard]] const Histogram& delays() const noexcept { return delays_; }

  /// The newest turns are kept, as many as `room` has. The carrier's fibers must not be freed
  /// meanwhile.
  void startTrace(std::vector<TracedRun> room, const Carrier& carrier) noexcept;
  /// Counts the turn in progress up to now, on the same terms.
  void settle(const Carrier& carrier) noexcept;
  /// Oldest first.
  std::vector<TracedRun> stopTrace() noexcept;

 private:
  void sample(Fiber& fiber) noexcept;
  void begin(Fiber& fiber) noexcept;
  void trace(const Fiber& fiber, RealTime began) noexcept;
  void end(Fiber& fiber, SuspendReason departure) noexcept;

  std::uint32_t untilSample_ = 1;
  std::uint8_t weightShift_ = 0;
  std::uint8_t samplesInWindow_ = 0;
  std::atomic<bool> tracing_{false};                       // Written under the lock.
  std::atomic<RealTime> uncountedSince_{RealTime::max()};  // Whoever moves it counts that time.
  RealTime windowBegan_;
  Histogram delays_;

  AdaptiveLock lock_;
  std::vector<TracedRun> trace_;
  std::size_t traced_ = 0;
};

}  // namespace weft::detail
