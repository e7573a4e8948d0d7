// What a pool does with no caller: it keeps `minIdle` resources ready, and destroys outdated ones.

#include <algorithm>
#include <utility>

#include "pool_core.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {
namespace {

constexpr std::chrono::nanoseconds minPoolRetryDelay = std::chrono::milliseconds(100);
constexpr std::chrono::nanoseconds maxPoolRetryDelay = std::chrono::seconds(5);

// Pools that will fill once the runtime starts. Until then the program may fork.
constinit AdaptiveLock dormantPoolsLock;
constinit IntrusiveList<PoolCore> dormantPools WEFT_GUARDED_BY(dormantPoolsLock);

}  // namespace

void PoolCore::open() noexcept {
  if (options_.minIdle == 0) return;
  UniqueLock held(dormantPoolsLock);
  if (!Scheduler::ifStarted()) return dormantPools.pushBack(*this);
  held.unlock();
  startThreads();
}

void PoolCore::openDormantPools() noexcept {
  for (;;) {
    UniqueLock held(dormantPoolsLock);
    if (dormantPools.empty()) return;
    const std::shared_ptr<PoolCore> pool = dormantPools.popFront()->weak_from_this().lock();
    held.unlock();
    pool->startThreads();
  }
}

void PoolCore::leaveDormantPools() noexcept {
  const LockGuard held(dormantPoolsLock);
  if (dormantPools.contains(*this)) dormantPools.remove(*this);
}

// While making fails, one try at a time is enough to learn when it works again.
bool PoolCore::lacksSpare() const noexcept {
  if (retryAt_ || (retryDelay_.count() != 0 && makingCount_ != 0)) return false;
  return idleCount_ + makingCount_ < options_.minIdle + requestCount_ && options_.minIdle != 0;
}

void PoolCore::backOff(Wakeups& wakeups) noexcept {
  if (options_.minIdle == 0 || retryAt_) return;
  retryDelay_ = std::clamp(2 * retryDelay_, minPoolRetryDelay, maxPoolRetryDelay);
  planUpkeep(retryAt_.emplace(Duration(retryDelay_)), wakeups);
}

// When the resource that has been idle longest must go, if the pool can spare it.
Deadline PoolCore::endOfSurplus() const noexcept {
  return idleCount_ > options_.minIdle ? idle_.front()->endOfIdling : Deadline();
}

void PoolCore::planUpkeep(Deadline when, Wakeups& wakeups) noexcept {
  if (when.when() >= upkeepAt_.when()) return;
  upkeepAt_ = when;
  wakeups.claimAll(sleepingKeeper_);
}

// It takes them all before it destroys any, since a destructor may wait.
void PoolCore::destroyOutdated() noexcept {
  IntrusiveList<PoolSlot> outdated;
  UniqueLock held(lock_);
  if (closed_) return;
  for (PoolSlot* next = idle_.front(); next;) {
    PoolSlot& slot = *std::exchange(next, next->listNext);
    if (slot.endOfLife.passed()) outdated.pushBack(*takeIdle(slot).release());
  }
  while (endOfSurplus().passed()) outdated.pushBack(*takeIdle(*idle_.front()).release());
  held.unlock();
  while (PoolSlot* slot = outdated.popFront()) destroy(OwnedSlot(slot));
}

void PoolCore::clear() noexcept {
  IntrusiveList<PoolSlot> cleared;
  {
    const LockGuard held(lock_);
    ++generation_;
    cleared = std::exchange(idle_, {});
    idleCount_ = 0;
  }
  while (PoolSlot* slot = cleared.popFront()) destroy(OwnedSlot(slot));
}

// The keeper's body.
void PoolCore::keep() {
  for (Waiter waiter(Parker::current());;) {
    destroyOutdated();
    UniqueLock held(lock_);
    if (retryAt_ && retryAt_->passed()) {
      retryAt_.reset();
      held.unlock();
      startThreads();
      continue;
    }
    Clock::time_point next = std::min(endOfSurplus().when(), retryAt_.value_or(Deadline()).when());
    for (const PoolSlot* slot = idle_.front(); slot; slot = slot->listNext)
      next = std::min(next, slot->endOfLife.when());
    upkeepAt_ = next;
    if (upkeepAt_.never()) {
      keeper_ = nullptr;
      return;
    }
    waitIn(sleepingKeeper_, waiter, held, WaitReason::sleep, upkeepAt_);
  }
}

}  // namespace weft::detail
