#pragma once

#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {

/// Goes over the stacks and trims those of long-parked threads (see hibernation.hpp). It has a
/// pass planned only while some thread has run since its stack was last trimmed.
class StackTrimmer final : public MaintenanceJob {
 public:
  explicit StackTrimmer(Scheduler& scheduler) : scheduler_(scheduler) {
    scheduler.delay().addMaintenanceJob(*this);
  }

  RealTime runIfDue(RealTime now) noexcept override;

 private:
  [[nodiscard]] bool anyAwaitsTrim() const noexcept;
  bool trimSome(RealTime now) noexcept;

  Scheduler& scheduler_;
  RealTime passAt_ = RealTime::max();
  std::size_t nextSlab_ = 0;
};

}  // namespace weft::detail
