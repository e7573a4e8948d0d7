#include "hooks/src/base/clock_limit.hpp"
#include "hooks/src/base/hook.hpp"
#include "hooks/src/sync/futex.hpp"

namespace weft::hooks {
namespace {

void sleepUntil(Deadline deadline) noexcept {
  if (deadline.passed()) return yieldFiber();  // A loop of the shortest sleeps must let others run.
  Parker& self = Parker::current();
  self.arm(WaitReason::sleep, Cancellable::no);
  self.allowHibernation();
  self.park(deadline);
}

bool countsRealTime(clockid_t clock) noexcept {
  return clock == CLOCK_MONOTONIC || clock == CLOCK_REALTIME || clock == CLOCK_BOOTTIME ||
         clock == CLOCK_TAI;
}

}  // namespace

// A virtual thread takes no signal that could cut a sleep short, so nothing is ever left over.

WEFT_HOOK int nanosleep(const timespec* length, timespec* left) {
  if (!mayPark(WEFT_CALLER) || !length || !isLength(*length)) return libc().nanosleep(length, left);
  sleepUntil(deadlineIn(length));
  return 0;
}

WEFT_HOOK int clock_nanosleep(clockid_t clock, int flags, const timespec* time, timespec* left) {
  if (!mayPark(WEFT_CALLER) || !countsRealTime(clock) || !time || !isLength(*time)) {
    return libc().clock_nanosleep(clock, flags, time, left);
  }
  if (!(flags & TIMER_ABSTIME)) {
    sleepUntil(deadlineIn(time));
    return 0;
  }
  const ClockLimit limit(clock, *time);
  do {
    sleepUntil(limit.deadline());
  } while (!limit.confirmExpiry());
  return 0;
}

WEFT_HOOK unsigned sleep(unsigned seconds) {
  if (!mayPark(WEFT_CALLER)) return libc().sleep(seconds);
  sleepUntil(std::chrono::seconds(seconds));
  return 0;
}

WEFT_HOOK int usleep(useconds_t microseconds) {
  if (!mayPark(WEFT_CALLER)) return libc().usleep(microseconds);
  sleepUntil(std::chrono::microseconds(microseconds));
  return 0;
}

WEFT_HOOK int sched_yield() noexcept {
  if (!mayPark(WEFT_CALLER)) return libc().sched_yield();
  noteYield();
  yieldFiber();
  return 0;
}

}  // namespace weft::hooks
