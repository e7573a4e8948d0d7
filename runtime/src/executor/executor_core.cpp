// How tasks enter an executor and leave it. Stopping it is in executor_stop.cpp.

#include "executor_core.hpp"

#include "sched/src/process/lifecycle.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {

ExecutorCore::ExecutorCore(Kind kind, std::string name, const Limits& limits,
                           std::optional<unsigned> weight)
    : kind_(kind),
      name_(std::make_shared<const std::string>(std::move(name))),
      limits_(limits),
      admission_(&Admission::instance()),
      lock_(weight ? admission_->lock() : ownLock_) {
  lifecycle::refuseInForkedChild();
  enlist();
  if (!weight) return;
  const LockGuard held(lock_);
  admission_->join(member_.emplace(*this, *weight));
}

ExecutorCore::~ExecutorCore() {
  if (!lifecycle::inForkedChild()) delist();
  if (member_ && !lifecycle::inForkedChild()) {
    const LockGuard held(lock_);
    admission_->leave(*member_);
  }
  delete share_.load();
}

StackChoice ExecutorCore::stackChoice() const noexcept {
  return {Scheduler::ifStarted()->settings().stackSize, limits_.hibernate};
}

std::string ExecutorCore::nextThreadName() {
  Scheduler::instance();
  return *name_ + '-' + std::to_string(threadsNamed_.fetch_add(1) + 1);
}

// One shard for all of its timers, which keeps equal deadlines in order.
std::size_t ExecutorCore::timerShard() noexcept {
  if (!timerShard_) timerShard_ = Scheduler::ifStarted()->someCore().index();
  return *timerShard_;
}

ExecutorCore::Tasks* ExecutorCore::tasksIn(Stage stage) noexcept {
  switch (stage) {
    case Stage::delayed:
      return &delayed_;
    case Stage::running:
      return &running_;
    case Stage::slotless:
      return &slotless_;
    case Stage::onCaller:
      return &onCaller_;
    default:
      return nullptr;
  }
}

void ExecutorCore::moveTo(ExecutorTask& task, Stage stage) noexcept {
  const Stage from = std::exchange(task.stage_, stage);
  if (from == Stage::queued) queued_.remove(task);
  if (Tasks* tasks = tasksIn(from)) {
    tasks->list.remove(task);
    --tasks->count;
  }
  if (Tasks* tasks = tasksIn(stage)) {
    tasks->list.pushBack(task);
    ++tasks->count;
  }

  if (stage == Stage::queued) queued_.pushBack(task);

  if (MeteredTask* metered = share_.load() ? task.metered() : nullptr) {
    if (from == Stage::fresh) metered->startTimeQuota(timerShard());
    if (stage == Stage::queued) metered->queuedSince = Clock::now();
    if (stage == Stage::onCaller || stage == Stage::ending) byKey_.remove(*metered);
  }
  if (stage != Stage::forgotten) reportDemand();
  if (from == Stage::fresh) ++live_;
  if (stage == Stage::forgotten) --live_;
  if (stage == Stage::onCaller) task.caller_ = &Parker::current();
}

void ExecutorCore::reportDemand() noexcept {
  if (!member_) return;
  admission_->update(*member_, {.running = running_.count,
                                .queued = queued_.size(),
                                .hasOwnSlot = hasOwnSlot(),
                                .hasSubmitters = submitters_ != 0,
                                .queuedSince = queued_.queuedSince()});
}

// Returns true if the task got a concurrency slot. The caller must then start it, after unlocking.
bool ExecutorCore::admit(ExecutorTask& task) noexcept {
  moveTo(task, hasSlot() ? Stage::running : Stage::queued);
  return task.stage_ == Stage::running;
}

ExecutorCore::Verdict ExecutorCore::submit(ExecutorTask& task, std::optional<Deadline> timeout) {
  if (timeout) Parker::enterWait();
  MeteredTask* keyed = share_.load() ? task.metered() : nullptr;
  if (keyed && keyed->key().empty()) keyed = nullptr;

  UniqueLock held(lock_);
  if (keyed) reserveKey(held);
  if (phase_ != Phase::open) return Refusal{RejectReason::shutDown};
  if (MeteredTask* old = keyed ? byKey_.find(keyed->key()) : nullptr) {
    replaceByKey(*old, *keyed, held);
    return std::nullopt;
  }
  if (!hasCapacity()) {
    if (!timeout) return refuseAsOverloaded();
    return awaitCapacity(task, *timeout, held);
  }
  if (keyed) byKey_.insert(*keyed);

  if (kind_ == Kind::caller) {
    moveTo(task, Stage::onCaller);
    held.unlock();
    task.endOnCaller();
  } else if (admit(task)) {
    // Under a limit, it must not overtake a task that has just left the queue.
    const Placement placement = limits_.maxRunning == SIZE_MAX ? Placement::next : Placement::last;
    held.unlock();
    Scheduler::start(task, placement);
  }
  return std::nullopt;
}

ExecutorCore::Verdict ExecutorCore::awaitCapacity(ExecutorTask& task, Deadline timeout,
                                                  UniqueLock& held) {
  Waiter waiter(Parker::current(), &task);
  if (member_) {
    admission_->countSubmitter(1);
    ++submitters_;
    reportDemand();
  }
  const WaitOutcome outcome = parkIn(awaitingCapacity_, waiter, held,
                                     {.reason = WaitReason::executor, .deadline = timeout});
  if (waiter.served && !member_) return std::nullopt;

  // The task that was accepted may have ended by now, but the caller's reference to it keeps this.
  held.lock();
  if (member_) {
    admission_->countSubmitter(-1);
    --submitters_;
  }
  Verdict verdict;
  if (outcome == WaitOutcome::timedOut) {
    verdict = refuseAsOverloaded();
  } else if (!waiter.served) {
    verdict = Refusal{RejectReason::shutDown};
  }
  held.unlock();
  if (outcome == WaitOutcome::cancelled) waiter.parker.throwCancelled();
  return verdict;
}

void ExecutorCore::armStart(DelayedTask& task, const StartTime& when) noexcept {
  DelayScheduler& delay = Scheduler::ifStarted()->delay();
  if (const auto* wall = std::get_if<WallStart>(&when)) {
    task.startTimer_.plannedAt = wall->validFrom;
    delay.arm(task.startTimer_, wall->due);
  } else {
    delay.arm(task.startTimer_, std::get<Deadline>(when).when(), timerShard());
  }
}

void ExecutorCore::moveStart(DelayedTask& task, const StartTime& when) noexcept {
  const LockGuard held(lock_);
  if (task.stage_ == Stage::delayed && Scheduler::ifStarted()->delay().disarm(task.startTimer_))
    armStart(task, when);
}

ExecutorCore::Verdict ExecutorCore::schedule(DelayedTask& task, const StartTime& when) noexcept {
  const LockGuard held(lock_);
  if (phase_ != Phase::open) return Refusal{RejectReason::shutDown};
  moveTo(task, Stage::delayed);
  task.retain();
  armStart(task, when);
  return std::nullopt;
}

// After a shutdown the task stays where it is, for the thread that is discarding them all.
void ExecutorCore::timeHasCome(DelayedTask& task) noexcept {
  UniqueLock held(lock_);
  if (task.stage_ != Stage::delayed || phase_ != Phase::open || !admit(task)) return;
  held.unlock();
  Scheduler::start(task, Placement::last);
}

bool ExecutorCore::canStartQueued() const noexcept {
  const bool startsMore =
      phase_ == Phase::open || (phase_ == Phase::draining && kind_ == Kind::pool);
  return startsMore && queued_.size() != 0 && hasSlot();
}

void ExecutorCore::useSlot(Wakeups& submitters, FiberList& toStart) noexcept {
  if (!canStartQueued()) return serveSubmitter(submitters, toStart);
  ExecutorTask& next = *queued_.front();
  moveTo(next, Stage::running);
  toStart.pushBack(next);
}

// Accepts the task of the first submitter that still waits. If there is none, the queue is left
// empty.
void ExecutorCore::serveSubmitter(Wakeups& submitters, FiberList& toStart) noexcept {
  Waiter* submitter = submitters.claimOne(awaitingCapacity_);
  if (!submitter) return;
  auto& waiting = *static_cast<ExecutorTask*>(submitter->payload);
  if (admit(waiting)) toStart.pushBack(waiting);
  submitter->served = true;
}

void ExecutorCore::moveAndRefill(ExecutorTask& task, Stage stage, UniqueLock& held) noexcept {
  const bool othersMayWait = member_ && !admission_->hasSlot();
  moveTo(task, stage);
  refill(othersMayWait, held);
}

// Hands out the free slots and capacity. `othersMayWait` says that the process had no free slot.
void ExecutorCore::refill(bool othersMayWait, UniqueLock& held) noexcept {
  Wakeups submitters;
  FiberList toStart;
  while (ExecutorCore* executor = othersMayWait && admission_->hasSlot() ? admission_->pickForSlot()
                                  : canUseSlot()                         ? this
                                                                         : nullptr) {
    executor->lock_.assertHeld();  // All tenants share one lock.
    executor->useSlot(submitters, toStart);
  }
  while (ExecutorCore* executor = member_                    ? admission_->pickForCapacity()
                                  : couldQueueForSubmitter() ? this
                                                             : nullptr) {
    executor->lock_.assertHeld();
    executor->serveSubmitter(submitters, toStart);
  }
  held.unlock();
  while (Fiber* fiber = toStart.popFront()) Scheduler::start(*fiber, Placement::last);
}

void ExecutorCore::setLimit(std::size_t AdmissionLimits::*limit, std::size_t count) {
  lifecycle::refuseInForkedChild();
  if (kind_ == Kind::caller)
    throw std::logic_error("weft: a caller executor has no queue or threads to limit");
  UniqueLock held(lock_);
  limits_.*limit = count;
  reportDemand();
  refill(false, held);
}

void ExecutorCore::setMaxRunning(std::size_t count) {
  setLimit(&AdmissionLimits::maxRunning, count);
}

void ExecutorCore::setMaxQueued(std::size_t count) { setLimit(&AdmissionLimits::maxQueued, count); }

void ExecutorCore::vacate(ExecutorTask& task) noexcept {
  if (lifecycle::inForkedChild()) return;
  UniqueLock held(lock_);
  if (task.succeeded()) {
    ++totals_.completed;
  } else if (task.cancellation()) {
    ++totals_.cancelled;
  } else {
    ++totals_.failed;
  }
  if (const MeteredTask* metered = task.metered(); metered && metered->overQuota())
    ++totals_.overQuota;
  if (task.stage_ != Stage::onCaller) moveAndRefill(task, Stage::ending, held);
}

bool ExecutorCore::cancelling() noexcept {
  const LockGuard held(lock_);
  return phase_ == Phase::cancelling;
}

void ExecutorCore::forget(ExecutorTask& task) noexcept {
  if (lifecycle::inForkedChild()) return;
  Wakeups wakeups;
  KeyIndex::Buckets surplus;  // Freed after the unlock.
  const LockGuard held(lock_);
  moveTo(task, Stage::forgotten);
  surplus = byKey_.takeSurplus();
  if (task.exempt_) --exempt_;
  if (onlyExemptAreLeft()) wakeups.claimAll(awaitingTermination_);
}

void ExecutorCore::discard(ExecutorTask& task, CancelReason reason, UniqueLock& held) noexcept {
  const bool disarmed =
      task.stage_ == Stage::delayed &&
      Scheduler::ifStarted()->delay().disarm(static_cast<DelayedTask&>(task).startTimer_);
  moveAndRefill(task, Stage::onCaller, held);
  if (disarmed) task.release();
  task.cancel(reason);
  task.endOnCaller();
}

void ExecutorCore::cancel(ExecutorTask& task, CancelReason reason) noexcept {
  if (lifecycle::inForkedChild()) return;
  UniqueLock held(lock_);
  if (task.stage_ == Stage::delayed || task.stage_ == Stage::queued) {
    discard(task, reason, held);
  } else {
    held.unlock();
    task.cancel(reason);
  }
}

void ExecutorCore::countRejection() noexcept {
  const LockGuard held(lock_);
  ++totals_.rejected;
}

ExecutorStats ExecutorCore::stats() noexcept {
  const LockGuard held(lock_);
  return counts();
}

ExecutorStats ExecutorCore::counts() const noexcept {
  ExecutorStats stats = totals_;
  stats.delayed = delayed_.count;
  stats.queued = queued_.size();
  stats.running = kind_ == Kind::caller ? onCaller_.count : running_.count + slotless_.count;
  return stats;
}

}  // namespace weft::detail
