// `hasWaiters` is set and cleared under the queue's lock, and means that the queue is not empty.
// A lock wait never times out, so the slow unlock always has a waiter to deliver to, and that
// waiter keeps the mutex alive until the unlocker is done with it.

#include <weft/mutex.hpp>

#include "spin.hpp"
#include "starvation.hpp"
#include "waiter.hpp"

namespace weft {
namespace {

using namespace detail;

// Handing the lock to a starving waiter leaves it locked until that one runs, and sends everyone
// else into the queue. So it is done only once in `Starvation::maxWait`, or after this many losses.
constexpr int lossesBeforeForcedHandOver = 48;

bool deservesHandOver(const Starvation& waiter, Clock::time_point lastHandOver) noexcept {
  return waiter.losses() >= lossesBeforeForcedHandOver ||
         (waiter.starving() && Clock::now() - lastHandOver >= Starvation::maxWait);
}

}  // namespace

bool Mutex::try_lock() noexcept {
  if ((state_.load() & locked) || (state_.fetch_or(locked) & locked)) return false;
  tsanAcquireIfUninstrumented(this);
  setHolder(Parker::idOfCaller());
  return true;
}

void Mutex::lockSlow() noexcept {
  const auto spin = [this] { return spinToTake([this] { return try_lock(); }); };
  yieldIfSliceExpired();
  if (try_lock() || (!(state_.load() & hasWaiters) && spin())) return;

  Starvation starvation;
  Waiter waiter(Parker::current(), &starvation);
  for (bool woken = false; !try_lock() && (!woken || !spin()); woken = true) {
    if (woken) starvation.noteLoss();
    raceWindow();
    UniqueLock held(queueLock_);
    std::uint32_t state = state_.load();
    if (!(state & locked) || !state_.compare_exchange_strong(state, state | hasWaiters)) continue;
    parkIn(waiters_, waiter, held,
           {.reason = WaitReason::mutex,
            .cancellable = Cancellable::no,
            .awaited = &holder_,
            .atFront = woken});
    if (waiter.served) return setHolder(Parker::idOfCaller());
  }
}

void Mutex::unlockSlow() noexcept {
  tsanReleaseIfUninstrumented(this);
  std::uint32_t state = state_.load();
  if (!(state & hasWaiters) && state_.compare_exchange_strong(state, 0)) return;

  Wakeups wakeups;
  const LockGuard held(queueLock_);
  Waiter* next = wakeups.claimOne(waiters_);
  const bool handOver =
      next && deservesHandOver(*static_cast<Starvation*>(next->payload), lastHandOver_);
  if (handOver) {
    next->served = true;
    lastHandOver_ = Clock::now();
  }
  state = handOver ? +locked : 0;
  state_.store(waiters_.empty() ? state : state | hasWaiters);
}

}  // namespace weft
