#include "test_clock_driver.hpp"

#include <algorithm>

#include "sched/src/base/clock_source.hpp"
#include "sched/src/base/random.hpp"
#include "sched/src/blocking/blocking_pool.hpp"
#include "sched/src/scheduler/scheduler.hpp"
#include "sched/src/sync/waiter.hpp"

namespace weft::detail {

bool TestClockDriver::begin() noexcept {
  const LockGuard held(lock_);
  if (scheduler_.hasPolicy()) return false;
  clock_source::freeze();
  epoch_.fetch_add(1);
  scheduler_.setPolicy(this);
  return true;
}

void TestClockDriver::end() noexcept {
  Wakeups wakeups;
  const LockGuard held(lock_);
  supervisor_ = nullptr;
  clock_source::thaw();
  scheduler_.setPolicy(nullptr);
  wakeups.claimAll(settling_);
  scheduler_.delay().wake();
}

void TestClockDriver::supervise(Fiber& supervisor) noexcept {
  WEFT_ASSERT(&scheduler_.core(carrier) == CarrierHead::current());
  supervisor_ = &supervisor;
  calls_ = 0;
  restartRandomBits();
}

void TestClockDriver::settle() {
  Waiter waiter(Parker::enterWait());
  UniqueLock held(lock_);
  if (scheduler_.hasPolicy()) waitIn(settling_, waiter, held, WaitReason::sleep);
}

void TestClockDriver::reconsider() noexcept {
  news_.store(true);
  scheduler_.idle().notifyCarrier(carrier);
}

bool TestClockDriver::othersAtRest() noexcept {
  for (std::size_t i = 0; i < scheduler_.coresInUse(); ++i) {
    if (i != carrier && scheduler_.spares().inService(scheduler_.core(i)) &&
        !scheduler_.idle().asleep(i))
      return false;
  }
  return std::ranges::none_of(pools_.all(), &BlockingPool::hasJobs);
}

bool TestClockDriver::wakeSettling() noexcept {
  Wakeups wakeups;
  const LockGuard held(lock_);
  return wakeups.claimOne(settling_) != nullptr;
}

bool TestClockDriver::step() noexcept {
  WEFT_ASSERT(&scheduler_.core(carrier) == CarrierHead::current());
  news_.store(false);
  if (!supervisor_) return false;
  // First, since whatever they did before coming to rest must be seen below.
  const bool atRest = othersAtRest();
  CoreShared& own = scheduler_.core(carrier);
  DelayScheduler& delay = scheduler_.delay();
  own.io().poll();
  if (delay.expireDue(Clock::now()) != 0 || scheduler_.hasRunnable(own)) return true;
  if (!atRest) return false;
  if (wakeSettling()) return true;

  const Clock::time_point next = delay.earliest();
  if (next == Clock::time_point::max()) return supervisor_->timeOut();
  clock_source::advanceTo(next);
  return true;
}

}  // namespace weft::detail
