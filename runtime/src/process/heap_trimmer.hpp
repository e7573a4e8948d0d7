#pragma once

#include "io/src/driver/unblocker.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {

/// Has glibc give back its free pages once a large surplus (see heap_surplus.hpp) has lasted for a
/// while. That can take tens of milliseconds, so the unblocker does it, and timers stay punctual.
class HeapTrimmer final : public MaintenanceJob {
 public:
  HeapTrimmer(Scheduler& scheduler, Unblocker& unblocker) : unblocker_(unblocker) {
    scheduler.delay().addMaintenanceJob(*this);
  }

  RealTime runIfDue(RealTime now) noexcept override;

 private:
  Unblocker& unblocker_;
  std::uint64_t spell_ = 0;
  RealTime trimAt_ = RealTime::max();
};

}  // namespace weft::detail
