#pragma once

#include "sched/src/time/maintenance_job.hpp"

namespace weft::detail {

/// A static destructor may wait for a virtual thread, which has been stopped, or join an ordinary
/// thread that does. So during an exit this ends the process if the exiting thread has been blocked
/// for a second, along with some thread in a wait of Weft's or with all of the program's threads.
class ExitWatchdog final : public MaintenanceJob {
 public:
  RealTime runIfDue(RealTime now) noexcept override;

 private:
  RealTime nextLook_;
  int looksWithoutProgress_ = 0;
  std::uint64_t timesScheduled_ = 0;
};

}  // namespace weft::detail
