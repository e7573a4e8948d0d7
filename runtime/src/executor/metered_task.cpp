#include "metered_task.hpp"

#include "executor_core.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {

MeteredTask::MeteredTask(std::shared_ptr<ExecutorCore> executor, std::string name, Tenant& tenant,
                         TaskOptions options) noexcept
    : ExecutorTask(std::move(executor), std::move(name), HasReader::yes),
      Account(*this, tenant, options.priority, this->executor()->isTenant() ? nullptr : account()),
      options_(std::move(options)),
      submitted_(Clock::now()) {
  shareAccount(nullptr);
  useOwnAccount(this);
}

Deadline MeteredTask::expiry() const noexcept {
  return options_.timeQuota ? Deadline::after(submitted_, *options_.timeQuota) : Deadline();
}

void MeteredTask::startTimeQuota(std::size_t timerShard) noexcept {
  if (expiry().never()) return;
  retain();
  Scheduler::ifStarted()->delay().arm(timeTimer_, expiry().when(), timerShard);
}

void MeteredTask::QuotaTimer::expire() noexcept {
  task.executor()->expire(task, reason);
  task.release();
}

void MeteredTask::cancelForQuota(CancelReason reason) noexcept {
  overQuota_.store(true);
  const Marked marked = markCancelled(reason);
  if (reason == CancelReason::cpuQuota) markOverdrawn();
  finishCancellingElsewhere(marked);
}

// The timer may be a little late, and a task whose time is up must not start.
void MeteredTask::run() noexcept {
  if (expiry().passed() && !cancelled()) {
    overQuota_.store(true);
    cancel(CancelReason::timeQuota);
  }
  if (cancelled()) return endCancelled();
  started_.store(Clock::now());
  // No sooner, or a carrier that lost its CPU on the way here would use the quota up.
  if (options_.cpuQuota) {
    retain();
    setLimit(options_.cpuQuota->nanoseconds(), cpuTimer_);
  }
  Task::run();  // NOLINT(bugprone-parent-virtual-call): the task has started, cancelled or not.
}

void MeteredTask::beforeEndIsKnown() noexcept {
  ended_.store(Clock::now());
  const std::optional<CancelReason> reason = cancellation();
  if (overQuota_.load() &&
      (reason == CancelReason::timeQuota || reason == CancelReason::cpuQuota)) {
    markExpired();
  }
  if (Scheduler* scheduler = Scheduler::ifStarted()) {
    if (Fiber::current() == this) {
      const CriticalSection onOneCarrier;
      scheduler->shares().settle(core()->index());
    }
    if (removeLimit()) release();
    if (!expiry().never() && scheduler->delay().disarm(timeTimer_)) release();
  }
  ExecutorTask::beforeEndIsKnown();
}

std::optional<TaskTimes> MeteredTask::times() const noexcept {
  const Clock::time_point end = std::min(Clock::now(), ended_.load());
  const Clock::time_point start = std::min(end, started_.load());
  return TaskTimes{start - submitted_, end - start, used()};
}

}  // namespace weft::detail
