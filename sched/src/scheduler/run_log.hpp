#pragma once

// What one carrier notes of its fibers' runs: how long they waited for them, how long those of
// executors' tasks lasted, and during a trace each single one.
//
// Reading the clock costs as much as a switch. So a busy carrier times one wait in so many and
// counts it that many times, and other runs cost a countdown and two tests.

#include <vector>

#include "sched/src/base/adaptive_lock.hpp"
#include "sched/src/base/histogram.hpp"
#include "sched/src/fiber/fiber.hpp"
#include "sched/src/queue/owner_check.hpp"

namespace weft::detail {

/// Why a fiber left its carrier. The last three leave work for the system stack.
enum class SuspendReason : std::uint8_t {
  park,
  yield,
  end,
  preempt,      ///< It yields, and goes behind the fibers that were not preempted.
  systemStack,  ///< It goes on once the carrier has made a call for it.
  hibernate,    ///< It parks, and its stack is put away at once.
};

struct TracedRun {
  std::uint64_t fiber = 0;
  RealTime begin;
  RealTime end = RealTime::max();
  SuspendReason ending{};
  WaitReason reason{};
  std::uint8_t nameSize = 0;
  std::array<char, 37> name{};
};

class RunLog {
 public:
  // Only the owning carrier may call these.

  void noteQueued(Fiber& fiber) noexcept {
    owner_.assertOwner();
    if (--untilSample_ == 0) [[unlikely]]
      sample(fiber);
  }

  void noteBegin(Fiber& fiber) noexcept {
    owner_.assertOwner();
    // Relaxed: `begin` looks again under the lock.
    if (fiber.flags().has(SwitchFlags::timesRuns | SwitchFlags::timesQueueing) ||
        tracing_.load(std::memory_order_relaxed)) [[unlikely]]
      begin(fiber);
  }

  void noteEnd(Fiber& fiber, SuspendReason ending) noexcept {
    owner_.assertOwner();
    if (fiber.flags().has(SwitchFlags::timesRuns) || tracing_.load(std::memory_order_relaxed))
        [[unlikely]]
      end(fiber, ending);
  }

  // Any thread may call these.

  /// Records when a fiber was queued. A thread that is not a carrier calls it instead of
  /// `noteQueued`.
  static void noteQueuedAt(Fiber& fiber, RealTime time, unsigned weightShift = 0) noexcept;
  [[nodiscard]] const Histogram& delays() const noexcept { return delays_; }

  /// Starts a trace that keeps the newest runs in `buffer`. The caller must hold a `ReclaimGuard`.
  void startTrace(std::vector<TracedRun> buffer, const CarrierHead& carrier) noexcept;
  /// Counts the run in progress up to now. The caller must hold a `ReclaimGuard`.
  void settle(const CarrierHead& carrier) noexcept;
  /// Ends the trace, and returns its runs, oldest first.
  std::vector<TracedRun> stopTrace() noexcept;

 private:
  void sample(Fiber& fiber) noexcept;
  void begin(Fiber& fiber) noexcept;
  void trace(const Fiber& fiber, RealTime began) noexcept WEFT_REQUIRES(lock_);
  void end(Fiber& fiber, SuspendReason ending) noexcept;

  std::uint32_t untilSample_ = 1;
  std::uint8_t weightShift_ = 0;
  std::uint8_t samplesInWindow_ = 0;
  std::atomic<bool> tracing_{false};                       // Written under the lock.
  std::atomic<RealTime> uncountedSince_{RealTime::max()};  // Whoever moves it counts that time.
  RealTime windowBegan_;
  Histogram delays_;
  OwnerCheck owner_;

  AdaptiveLock lock_;
  std::vector<TracedRun> trace_ WEFT_GUARDED_BY(lock_);
  std::size_t traced_ WEFT_GUARDED_BY(lock_) = 0;
};

}  // namespace weft::detail
