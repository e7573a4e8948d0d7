#pragma once

#include "sched/src/base/kernel.hpp"

namespace weft::detail {

/// Upkeep that the delay scheduler's thread does, in real time. It must be brief.
class MaintenanceJob {
 public:
  /// Called each time the thread wakes. Returns when to be called next at the latest. A job that
  /// has returned `RealTime::max()` must call `DelayScheduler::wake` when it has work again.
  virtual RealTime runIfDue(RealTime now) noexcept = 0;

 protected:
  ~MaintenanceJob() = default;
};

}  // namespace weft::detail
