// An executor's part in tenancy: its share, its tasks' keys and quotas, and its figures.

#include "executor_core.hpp"
#include "sched/src/process/lifecycle.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {

using namespace std::chrono_literals;

// Returns this executor's fair-queue entry, creating it on first use. An executor that is not a
// tenant gets weight 1, so that its quotas can be enforced.
Tenant& ExecutorCore::share() {
  if (Tenant* made = share_.load()) return *made;
  Scheduler& scheduler = Scheduler::instance();
  auto fresh = std::make_unique<Tenant>(scheduler.carrierCount());
  const LockGuard held(lock_);
  if (member_) scheduler.shares().setWeight(*fresh, member_->weight);
  if (!share_.load()) share_.store(fresh.release());
  return *share_.load();
}

void ExecutorCore::setWeight(unsigned weight) {
  lifecycle::refuseInForkedChild();
  if (!member_) {
    throw std::logic_error("weft: executor \"" + name() +
                           "\" is no tenant; give it a weight when you make it");
  }
  UniqueLock held(lock_);
  admission_->setWeight(*member_, weight);
  if (Tenant* tenant = share_.load()) Scheduler::ifStarted()->shares().setWeight(*tenant, weight);
  reportDemand();
  refill(false, held);
}

TaskOptions ExecutorCore::withOwnQuotas(TaskOptions options) const noexcept {
  if (!options.timeQuota) options.timeQuota = limits_.timeQuota;
  if (!options.cpuQuota) options.cpuQuota = limits_.cpuQuota;
  return options;
}

// Accepts `task` in place of `old`, which has the same key, and cancels `old`.
void ExecutorCore::replaceByKey(MeteredTask& old, MeteredTask& task, UniqueLock& held) {
  byKey_.remove(old);
  byKey_.insert(task);

  const CompletionRef keepAlive = old.share();
  const bool gotSlot = admit(task);
  if (old.stage_ == Stage::queued) {
    if (!gotSlot) queued_.moveAheadOf(task, old);
    discard(old, CancelReason::replaced, held);
  } else {
    held.unlock();
    old.cancel(CancelReason::replaced);
  }
  if (gotSlot) Scheduler::start(task, Placement::last);
}

// Returns with capacity in `byKey_` for one more key. It unlocks `held` while it allocates.
void ExecutorCore::reserveKey(UniqueLock& held) {
  while (byKey_.full()) {
    const std::size_t count = byKey_.nextBucketCount();
    held.unlock();
    {
      KeyIndex::Buckets buckets(count);
      held.lock();
      byKey_.rehash(buckets);
      held.unlock();
    }
    held.lock();
  }
}

// Ending a queued task destroys its callable, which is not for this thread to do. So it is started
// without a concurrency slot, and already cancelled.
void ExecutorCore::expire(MeteredTask& task, CancelReason reason) noexcept {
  UniqueLock held(lock_);
  const Stage stage = task.stage_;
  if (stage != Stage::queued) {
    held.unlock();
    if (stage == Stage::running || stage == Stage::slotless) task.cancelForQuota(reason);
    return;
  }
  moveAndRefill(task, Stage::slotless, held);
  task.cancelForQuota(reason);
  task.leaveAccount();
  Scheduler::start(task, Placement::last);
}

// The retry hint is the oldest wait, since the queue will take about as long again to clear.
ExecutorCore::Refusal ExecutorCore::refuseAsOverloaded() noexcept {
  const bool byProcess = ownQueueHasCapacity() && member_;
  if (byProcess) admission_->noteRejection();
  const auto waited = byProcess ? admission_->oldestWait() : oldestWait(Clock::now());
  return {RejectReason::overloaded,
          std::clamp<std::chrono::nanoseconds>(waited, Rejected::leastRetryHint, 30s)};
}

std::optional<TenantLoad> ExecutorCore::load(Clock::time_point now) const {
  lock_.assertHeld();
  if (phase_ != Phase::open && live_ == 0) return std::nullopt;
  const Tenant* own = share_.load();
  return TenantLoad{{}, member_->weight, counts(), oldestWait(now), own ? own->used() : 0ns};
}

}  // namespace weft::detail
