#include "test_clock_driver.hpp"

#include "sched/src/base/clock_source.hpp"
#include "sched/src/base/random.hpp"
#include "sched/src/scheduler/scheduler.hpp"
#include "sched/src/sync/waiter.hpp"

namespace weft::detail {

bool TestClockDriver::begin() noexcept {
  const std::lock_guard held(lock_);
  if (active()) return false;
  clock_source::freeze();
  epoch_.store(++lastEpoch_);
  for (std::size_t i = 0; i < scheduler_.carrierCount(); ++i)
    scheduler_.carrier(i).forbidQuickSwitches();
  return true;
}

void TestClockDriver::end() noexcept {
  Wakeups wakeups;
  const std::lock_guard held(lock_);
  supervisor_ = nullptr;
  clock_source::thaw();
  epoch_.store(0);
  for (std::size_t i = 0; i < scheduler_.carrierCount(); ++i)
    scheduler_.carrier(i).allowQuickSwitches();
  wakeups.claimAll(settling_);
  scheduler_.delay().wake();
}

void TestClockDriver::supervise(Fiber& supervisor) noexcept {
  supervisor_ = &supervisor;
  calls_ = 0;
  restartRandomBits();
}

void TestClockDriver::settle() {
  Waiter waiter(Parker::enterWait());
  std::unique_lock held(lock_);
  if (active()) waitIn(settling_, waiter, held, WaitReason::sleep);
}

void TestClockDriver::reconsider() noexcept {
  if (!active()) return;
  news_.store(true);
  scheduler_.idle().notifyCarrier(carrier);
}

bool TestClockDriver::othersAtRest() noexcept {
  for (std::size_t i = 0; i < scheduler_.carrierCount(); ++i) {
    if (i != carrier && !scheduler_.idle().asleep(i)) return false;
  }
  return !scheduler_.blockingPool().hasJobs() && !scheduler_.longWaits().hasJobs();
}

bool TestClockDriver::wakeSettling() noexcept {
  Wakeups wakeups;
  const std::lock_guard held(lock_);
  return wakeups.claimOne(settling_) != nullptr;
}

bool TestClockDriver::step() noexcept {
  news_.store(false);
  if (!supervisor_) return false;
  // First, since whatever they did before coming to rest must be seen below.
  const bool atRest = othersAtRest();
  Carrier& own = scheduler_.carrier(carrier);
  DelayScheduler& delay = scheduler_.delay();
  own.io().poll();
  if (delay.expireDue(Clock::now()) != 0 || own.hasRunnable()) return true;
  if (!atRest) return false;
  if (wakeSettling()) return true;

  const Clock::time_point next = delay.earliest();
  if (next == Clock::time_point::max()) return supervisor_->timeOut();
  clock_source::advanceTo(next);
  return true;
}

}  // namespace weft::detail
