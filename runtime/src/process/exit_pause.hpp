#pragma once

// Keeps virtual threads away from static destructors, as far as those can do without them.
//
//   running --(exit begins, or a wait of the exiting thread ends)--> paused
//   paused  --(it waits for a virtual thread)----------------------> running
//   paused  --(it has been asleep for long, or busy for very long)-> running
//
// The last step is for waits whose partner is unknown: a condition variable, a join, a polling
// loop, a spin lock, or any wait of libc's where there are no hooks. The delay scheduler's thread
// takes it. The exiting thread takes the others.

#include <array>

#include "sched/src/blocking/blocking_pool.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {

class ExitPause final : public MaintenanceJob {
 public:
  ExitPause(Scheduler& scheduler, BlockingPool& calls) : scheduler_(scheduler), calls_(calls) {
    scheduler.delay().addMaintenanceJob(*this);
  }

  // Only the exiting thread calls these. Waits may nest.

  void beginWait(bool needsFibers) noexcept;
  void endWait() noexcept;

  RealTime runIfDue(RealTime now) noexcept override;

 private:
  /// What the OS threads that still run the program's code for Weft are doing, from best to worst.
  enum class Stragglers : std::uint8_t { none, asleep, unknown, running };

  void pause() noexcept;
  void resume() noexcept WEFT_REQUIRES(lock_);
  void stopCarriers() noexcept;
  void letWritesFinish(RealTime limit) noexcept;
  [[nodiscard]] Stragglers stragglers() noexcept;

  Scheduler& scheduler_;
  BlockingPool& calls_;

  // The exiting thread's own.
  int waits_ = 0;
  std::array<pid_t, 512> poolThreads_{};

  AdaptiveLock lock_;
  bool paused_ WEFT_GUARDED_BY(lock_) = false;
  RealTime lastLook_ WEFT_GUARDED_BY(lock_);
  std::chrono::nanoseconds timeAsleep_ WEFT_GUARDED_BY(lock_){};  // In all pauses together.
  std::chrono::nanoseconds timePaused_ WEFT_GUARDED_BY(lock_){};  // With the time to get there.
};

}  // namespace weft::detail
