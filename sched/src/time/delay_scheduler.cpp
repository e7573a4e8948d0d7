#include "delay_scheduler.hpp"

#include <sys/prctl.h>

#include <algorithm>
#include <weft/deadline.hpp>

#include "sched/src/base/clock_source.hpp"
#include "sched/src/base/race_window.hpp"
#include "wake_batch.hpp"

namespace weft::detail {
namespace {

using namespace std::chrono_literals;

// A lock is held for at most this many expiries.
constexpr std::size_t batchSize = 128;

// Waking this thread and a carrier costs far more than an expiry. So after a round of n expiries
// the next round is delayed by up to n of these: a lone timer is exact, and dense timers share
// wake-ups.
constexpr std::chrono::nanoseconds pausePerExpiry = 20us;
constexpr std::chrono::nanoseconds maxCoalescingDelay = 460us;

Clock::time_point wheelKeyOf(WallTime time) noexcept {
  return Clock::time_point(time.time_since_epoch());
}

Clock::time_point dueIfValid(const Timer& timer, Clock::time_point due,
                             Clock::time_point now) noexcept {
  return now < wheelKeyOf(timer.validFrom()) ? now : due;
}

}  // namespace

[[gnu::noinline]] void DelayScheduler::arm(Timer& timer, Clock::time_point due,
                                           std::size_t shard) noexcept {
  timer.shard_ = static_cast<std::uint16_t>(shard);
  {
    const LockGuard held(shards_[shard].lock);
    shards_[shard].wheel.insert(timer, due);
  }
  if (clock_source::toRealTime(due) < plannedWake_.load()) wake();
}

void DelayScheduler::arm(Timer& timer, WallTime due) noexcept {
  Shard& wall = shards_.back();
  timer.shard_ = static_cast<std::uint16_t>(shards_.size() - 1);
  UniqueLock held(wall.lock);
  const Clock::time_point now = readWallClock(wall);
  const Clock::time_point key = std::max(now, dueIfValid(timer, wheelKeyOf(due), now));
  wall.wheel.insert(timer, key);
  held.unlock();
  if (clock_source::toRealTime(Deadline(key - now).when()) < plannedWake_.load()) wake();
}

// Returns the wall time as a key of its wheel, which starts again if the clock has been set back.
Clock::time_point DelayScheduler::readWallClock(Shard& wall) noexcept {
  const Clock::time_point now = wheelKeyOf(Clock::wallNow());
  if (now < std::exchange(lastWallReading_, now)) {
    wall.wheel.restartAt(now, [now](const Timer& timer, Clock::time_point due) {
      return dueIfValid(timer, due, now);
    });
  }
  return now;
}

[[gnu::noinline]] bool DelayScheduler::disarm(Timer& timer) noexcept {
  Shard& shard = shards_[timer.shard_];
  const LockGuard held(shard.lock);
  return shard.wheel.remove(timer);
}

void DelayScheduler::wake() noexcept {
  if (state_.load() != woken && state_.exchange(woken) == asleep) futexWake(&state_);
}

void DelayScheduler::defer(DeferredWake& waiters, DeferredWake::Wake call) noexcept {
  if (waiters.wake_.exchange(call)) return;
  DeferredWake* newest = deferred_.load();
  do {
    waiters.nextDeferred_.store(newest);
  } while (!deferred_.compare_exchange_weak(newest, &waiters));
  wake();
}

void DelayScheduler::runDeferredWakes() noexcept {
  if (!deferred_.load()) return;
  for (DeferredWake* next = deferred_.exchange(nullptr); next;) {
    DeferredWake& waiters = *next;
    next = waiters.nextDeferred_.load();  // Before another request can queue it again.
    waiters.wake_.exchange(nullptr)(waiters);
  }
}

std::size_t DelayScheduler::expireDue(Clock::time_point now) noexcept {
  std::size_t total = 0;
  for (Shard& shard : shards_) {
    IntrusiveList<Timer> expired;
    {
      const LockGuard held(shard.lock);
      if (shard.wheel.empty()) continue;
      const Clock::time_point present = onWallClock(shard) ? readWallClock(shard) : now;
      for (std::size_t count = 0; count < batchSize; ++count, ++total) {
        Timer* timer = shard.wheel.popDue(present);
        if (!timer) break;
        if (!onWallClock(shard)) shard.lateness.add(now - timer->due_);  // A jump is no lateness.
        if (timer->claimExpiry()) expired.pushBack(*timer);
      }
    }
    raceWindow();
    while (Timer* timer = expired.popFront()) timer->expire();
  }
  return total;
}

Clock::time_point DelayScheduler::earliest() noexcept {
  auto earliest = Clock::time_point::max();
  for (Shard& shard : shards_) {
    const LockGuard held(shard.lock);
    if (!onWallClock(shard)) {
      earliest = std::min(earliest, shard.wheel.earliest());
    } else if (shard.wheel.earliest() != Clock::time_point::max()) {
      const Clock::time_point now = readWallClock(shard);
      earliest = std::min(earliest, Deadline(shard.wheel.earliest() - now).when());
    }
  }
  return earliest;
}

void DelayScheduler::sleepUntil(RealTime time) noexcept {
  raceWindow();
  plannedWake_.store(time);
  std::uint32_t expected = awake;
  if (time > RealClock::now() && state_.compare_exchange_strong(expected, asleep)) {
    futexWait(state_, asleep, time);
  }
}

// Expires the timers that are due. Returns when to be called again.
RealTime DelayScheduler::runTimers() noexcept {
  const Clock::time_point now = Clock::now();
  if (clock_source::frozen()) return RealTime::max();
  const WakeBatch batch;
  const std::size_t expired = expireDue(now);
  Clock::time_point next = earliest();
  if (next > now && expired != 0) {
    const auto pause = std::min(maxCoalescingDelay, pausePerExpiry * static_cast<long>(expired));
    next = std::max(next, Deadline::after(now, pause).when());
  }
  // Before the batch wakes a carrier. On one core that preempts this thread, and with no plan each
  // timer that it armed would call for another round at once.
  plannedWake_.store(clock_source::toRealTime(next));
  return plannedWake_.load();
}

void DelayScheduler::run() noexcept {
  prctl(PR_SET_TIMERSLACK, 1);
  for (;;) {
    state_.store(awake);
    plannedWake_.store(RealTime::max());
    runDeferredWakes();
    RealTime timersAt = runTimers();
    RealTime jobsAt = RealTime::max();
    const RealTime realNow = RealClock::now();
    for (MaintenanceJob* job : jobs_) jobsAt = std::min(jobsAt, job->runIfDue(realNow));
    // If the monitor has just stopped, a carrier may have disarmed the earliest timer since.
    if (timersAt < jobsAt && timersAt - realNow > maxCoalescingDelay) {
      plannedWake_.store(RealTime::max());
      timersAt = std::max(timersAt, clock_source::toRealTime(earliest()));
    }
    sleepUntil(std::min(timersAt, jobsAt));
  }
}

}  // namespace weft::detail
