#pragma once

#include <sys/timerfd.h>

#include <limits>

#include "io/src/base/descriptor.hpp"

namespace weft::detail {

/// A timerfd that never expires. The kernel makes it readable when the wall clock jumps against
/// the steady one: it is set, a leap second comes, or the machine wakes from suspension.
class WallClockWatch {
 public:
  [[nodiscard]] int descriptor() const noexcept { return timer_.get(); }

  /// Clears the descriptor, and watches for the next jump. Read the clock after this call.
  void reset() const noexcept {
    const itimerspec never{{}, {std::numeric_limits<std::time_t>::max(), 0}};
    // After a jump it gives ECANCELED, and has set the timer all the same.
    systemCall(SYS_timerfd_settime, descriptor(), TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET,
               &never, nullptr);
  }

 private:
  Descriptor timer_{systemCall(SYS_timerfd_create, CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK),
                    "a timerfd"};
};

}  // namespace weft::detail
