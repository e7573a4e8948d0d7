#pragma once

#include "chore.hpp"

namespace weft::detail {

/// A static destructor may join an ordinary thread that waits for a virtual one, which has been
/// stopped. So during an exit, if the exiting thread and some thread in a wait of Weft's have both
/// been blocked for a second, this ends the process.
class ExitWatchdog final : public Chore {
 public:
  RealTime runIfDue(RealTime now) noexcept override;

 private:
  RealTime nextLook_;
  int looksWithoutProgress_ = 0;
  std::uint64_t timesScheduled_ = 0;
};

}  // namespace weft::detail
