#pragma once

// The kernel cannot say whether a buffered write or an open will wait, so such a call is made on
// the carrier and timed. If it does wait, a spare carrier covers it, and its file counts as slow
// for a multiple of that time, less a small allowance. Calls on a slow file are offloaded.
// Afterwards one is tried on the carrier again, so a file that stays slow takes a small, fixed
// share of a carrier's time.

#include "file_kind.hpp"
#include "sched/src/base/critical_section.hpp"
#include "sched/src/base/kernel.hpp"

namespace weft::detail {

/// Whether a call on the file has waited lately. A hint, which any thread may ask for.
[[nodiscard]] bool isSlow(FileKey file) noexcept;

/// False if `isSlow` would be so for every file.
[[nodiscard]] bool anyIsSlow() noexcept;

/// Records that a call on the file has just waited for that long.
void markSlow(FileKey file, RealClock::duration wait) noexcept;

/// Times one system call of a fiber, and keeps the fiber on its carrier meanwhile.
class CallTimer {
 public:
  CallTimer() noexcept;

  [[nodiscard]] RealTime start() const noexcept { return start_; }

  /// How long the call took, if that was long and the carrier slept in it. A call during which the
  /// kernel only gave the core to another thread has not waited.
  [[nodiscard]] std::optional<RealClock::duration> waited() const noexcept;

 private:
  CriticalSection staysOnCarrier_;
  RealTime start_ = RealClock::now();
  long sleepsBefore_;
};

}  // namespace weft::detail
