// `hasWaiters` is set and cleared under the queue's lock, and means that the queue is not empty.
// A lock wait never times out, so the slow unlock always has a waiter to deliver to, and that
// waiter keeps the mutex alive until the unlocker is done with it.

#include <weft/mutex.hpp>

#include "sched/src/base/clock_source.hpp"
#include "sched/src/scheduler/scheduler.hpp"
#include "waiter.hpp"

namespace weft {
namespace {

using namespace std::chrono_literals;
using namespace detail;

// The pauses between tries double, so that a spinner leaves the holder its cache line. They begin
// short, unless this carrier spun a moment ago: two that take turns lose more to moving the line
// than one does by standing back.
constexpr int shortestPause = 2;
constexpr int longestPause = 64;
constexpr int longestFirstPause = 512;
constexpr auto aMomentAgo = 2us;

// A waiter that has lost for this long is handed the lock. That leaves it locked until the waiter
// runs, and sends everyone else into the queue, so it is also done no more often than this.
constexpr auto starvation = 1ms;

// The test clock stands still while a holder relocks in a loop, so there it goes by tries.
constexpr int lossesWhenStarving = 4;

}  // namespace

bool Mutex::try_lock() noexcept {
  if ((state_.load() & locked) || (state_.fetch_or(locked) & locked)) return false;
  tsanAcquireIfUninstrumented(this);
  setHolder(Fiber::current());
  return true;
}

bool Mutex::spin() noexcept {
  Carrier* here = Carrier::current();
  if (here && here->scheduler().carrierCount() == 1) return false;
  Carrier::LastSpin ofThread;
  Carrier::LastSpin& last = here ? here->lastSpin() : ofThread;
  const RealTime began = RealClock::now();
  const bool again = began - last.ended < aMomentAgo + 2 * last.length;
  last.firstPause = again ? std::min(2 * last.firstPause, longestFirstPause) : shortestPause;

  bool won = false;
  for (int pause = last.firstPause; !won && pause <= std::max(longestPause, 4 * last.firstPause);
       pause *= 2) {
    for (int i = 0; i < pause; ++i) relaxCpu();
    won = try_lock();
  }
  last.ended = RealClock::now();
  last.length = last.ended - began;
  return won;
}

void Mutex::lockSlow() noexcept {
  Carrier::yieldIfSliceExpired();
  if (try_lock() || (!(state_.load() & hasWaiters) && spin())) return;

  const Clock::time_point arrived = Clock::now();
  bool starving = false;
  Waiter waiter(Parker::current(), &starving);
  for (int losses = 0; !try_lock() && (losses == 0 || !spin()); ++losses) {
    starving = (losses > 0 && Clock::now() - arrived >= starvation) ||
               (losses >= lossesWhenStarving && clock_source::frozen());
    raceWindow();
    std::unique_lock held(queueLock_);
    std::uint32_t state = state_.load();
    if (!(state & locked) || !state_.compare_exchange_strong(state, state | hasWaiters)) continue;
    waiter.ticket = waiter.parker.arm(WaitReason::mutex, Cancellable::no, &holder_);
    if (losses == 0) {
      waiters_.pushBack(waiter);
    } else {
      waiters_.pushFront(waiter);
    }
    held.unlock();
    waiter.parker.park({});
    if (waiter.served) return setHolder(Fiber::current());
  }
}

void Mutex::unlockSlow() noexcept {
  tsanReleaseIfUninstrumented(this);
  std::uint32_t state = state_.load();
  if (!(state & hasWaiters) && state_.compare_exchange_strong(state, 0)) return;

  Wakeups wakeups;
  const std::lock_guard held(queueLock_);
  Waiter* next = wakeups.claimOne(waiters_);
  const bool handOver = next && *static_cast<bool*>(next->payload) &&
                        (clock_source::frozen() || Clock::now() - lastHandOver_ >= starvation);
  if (handOver) {
    next->served = true;
    lastHandOver_ = Clock::now();
  }
  state = handOver ? +locked : 0;
  state_.store(waiters_.empty() ? state : state | hasWaiters);
}

}  // namespace weft
