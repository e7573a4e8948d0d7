#include "executor_core.hpp"

#include "sched/src/lifecycle.hpp"
#include "sched/src/scheduler.hpp"

namespace weft::detail {

ExecutorCore::ExecutorCore(Kind kind, std::string name, std::size_t maxRunning,
                           std::size_t maxQueued)
    : scheduler_(Scheduler::instance()),
      kind_(kind),
      name_(std::move(name)),
      maxRunning_(maxRunning),
      maxQueued_(maxQueued),
      timerShard_(scheduler_.someCarrier().index()) {}

std::uint32_t ExecutorCore::stackSize() const noexcept { return scheduler_.settings().stackSize; }

std::string ExecutorCore::nextThreadName() {
  lifecycle::refuseInForkedChild();
  return name_ + '-' + std::to_string(threadsNamed_.fetch_add(1) + 1);
}

ExecutorCore::Tasks* ExecutorCore::listFor(Stage stage) noexcept {
  switch (stage) {
    case Stage::delayed:
      return &delayed_;
    case Stage::queued:
      return &queued_;
    case Stage::running:
      return &running_;
    case Stage::discarding:
      return &discarding_;
    default:
      return nullptr;
  }
}

void ExecutorCore::moveTo(ExecutorTask& task, Stage stage) noexcept {
  const Stage from = std::exchange(task.stage_, stage);
  if (Tasks* list = listFor(from)) list->remove(task);
  if (from == Stage::fresh) ++live_;
  if (from == Stage::queued) --queuedCount_;
  if (from == Stage::running) --runningCount_;

  if (Tasks* list = listFor(stage)) list->pushBack(task);
  if (stage == Stage::queued) ++queuedCount_;
  if (stage == Stage::running) ++runningCount_;
  if (stage == Stage::discarding) task.discarder_ = &Parker::current();
  if (stage == Stage::forgotten) --live_;
}

void ExecutorCore::admit(ExecutorTask& task, Placement placement, Held& held) noexcept {
  const bool hasPlace = runningCount_ < maxRunning_;
  moveTo(task, hasPlace ? Stage::running : Stage::queued);
  held.unlock();
  if (hasPlace) Scheduler::start(task, placement);
}

std::optional<RejectReason> ExecutorCore::submit(ExecutorTask& task) noexcept {
  Held held(lock_);
  if (phase_ != Phase::open) return RejectReason::shutDown;
  if (runningCount_ == maxRunning_ && queuedCount_ == maxQueued_) return RejectReason::overloaded;
  // Under a limit, it must not overtake a task that has just left the queue.
  admit(task, maxRunning_ == SIZE_MAX ? Placement::next : Placement::last, held);
  return std::nullopt;
}

std::optional<RejectReason> ExecutorCore::schedule(DelayedTask& task, Deadline when) noexcept {
  const Held held(lock_);
  if (phase_ != Phase::open) return RejectReason::shutDown;
  moveTo(task, Stage::delayed);
  task.retain();
  scheduler_.delay().arm(task.startTimer_, when.when(), timerShard_);
  return std::nullopt;
}

// After a shutdown the task stays where it is, for the thread that is discarding them all.
void ExecutorCore::timeHasCome(DelayedTask& task) noexcept {
  Held held(lock_);
  if (task.stage_ == Stage::delayed && phase_ == Phase::open) admit(task, Placement::last, held);
}

void ExecutorCore::leavePlace(ExecutorTask& task, Stage stage, Held& held) noexcept {
  moveTo(task, stage);
  const bool startsMore =
      phase_ == Phase::open || (phase_ == Phase::draining && kind_ == Kind::pool);
  if (startsMore && !queued_.empty() && runningCount_ < maxRunning_) {
    admit(*queued_.front(), Placement::last, held);
  } else {
    held.unlock();
  }
}

void ExecutorCore::vacate(ExecutorTask& task) noexcept {
  if (lifecycle::inForkedChild()) return;
  Held held(lock_);
  if (task.stage_ == Stage::running) leavePlace(task, Stage::ending, held);
}

void ExecutorCore::beginDiscarding(ExecutorTask& task) noexcept {
  Held held(lock_);
  leavePlace(task, Stage::discarding, held);
}

void ExecutorCore::forget(ExecutorTask& task) noexcept {
  if (lifecycle::inForkedChild()) return;
  Wakeups wakeups;
  const Held held(lock_);
  if (task.stage_ != Stage::forgotten) moveTo(task, Stage::forgotten);
  if (terminated()) wakeups.claimAll(awaitingTermination_);
}

void ExecutorCore::discard(ExecutorTask& task, CancelReason reason, Held& held) noexcept {
  const bool disarmed = task.stage_ == Stage::delayed &&
                        scheduler_.delay().disarm(static_cast<DelayedTask&>(task).startTimer_);
  moveTo(task, Stage::discarding);
  held.unlock();
  if (disarmed) task.release();
  task.discard(reason);
}

void ExecutorCore::cancel(ExecutorTask& task, CancelReason reason) noexcept {
  if (lifecycle::inForkedChild()) return;
  Held held(lock_);
  if (task.stage_ == Stage::delayed || task.stage_ == Stage::queued) {
    discard(task, reason, held);
  } else {
    held.unlock();
    task.cancel(reason);
  }
}

void ExecutorCore::enter(Phase phase) noexcept {
  Wakeups wakeups;
  const Held held(lock_);
  phase_ = std::max(phase_, phase);
  if (terminated()) wakeups.claimAll(awaitingTermination_);
}

void ExecutorCore::discardWaiting() noexcept {
  for (;;) {
    Held held(lock_);
    ExecutorTask* task = queued_.empty() ? delayed_.front() : queued_.front();
    if (!task) return;
    discard(*task, CancelReason::shutdown, held);
  }
}

// Cancelling runs stop callbacks, so the lock is let go for each task. No task joins the list any
// more, so turning it round once reaches them all, whatever leaves it meanwhile.
void ExecutorCore::cancelRunning() noexcept {
  Held held(lock_);
  for (std::size_t left = runningCount_; left > 0 && !running_.empty(); --left) {
    ExecutorTask& task = *running_.front();
    moveTo(task, Stage::running);
    task.retain();
    held.unlock();
    task.cancel(CancelReason::shutdown);
    task.release();
    held.lock();
  }
}

void ExecutorCore::shutdown() noexcept {
  if (lifecycle::inForkedChild()) return;
  enter(Phase::draining);
  if (kind_ == Kind::scheduler) discardWaiting();
}

void ExecutorCore::shutdownNow() noexcept {
  if (lifecycle::inForkedChild()) return;
  enter(Phase::cancelling);
  cancelRunning();
  discardWaiting();
}

// A task that cannot end before the calling thread goes on.
ExecutorTask* ExecutorCore::callersTask() noexcept {
  auto* own = dynamic_cast<ExecutorTask*>(Fiber::current());
  if (own && own->executor_.get() == this && own->stage_ != Stage::forgotten) return own;
  for (ExecutorTask* task = discarding_.front(); task; task = Tasks::next(*task)) {
    if (task->discarder_ == &Parker::current()) return task;
  }
  return nullptr;
}

bool ExecutorCore::awaitTermination(Deadline deadline) {
  Waiter waiter(Parker::enterWait());
  Held held(lock_);
  if (terminated()) return true;
  return !callersTask() &&
         waitIn(awaitingTermination_, waiter, held, WaitReason::executor, deadline);
}

void ExecutorCore::close() noexcept {
  if (lifecycle::halted()) return;
  const bool impatient = std::uncaught_exceptions() > 0 || Parker::current().mustStop();
  Held held(lock_);
  phase_ = std::max(phase_, impatient ? Phase::cancelling : Phase::draining);
  for (; ExecutorTask* own = callersTask(); held.lock()) leavePlace(*own, Stage::forgotten, held);
  // This may also be a destructor that `shutdownNow` is running, with tasks still to discard.
  const bool cancelling = phase_ == Phase::cancelling;
  held.unlock();
  if (cancelling) {
    shutdownNow();
  } else {
    shutdown();
  }

  try {
    awaitTermination({});
  } catch (const Cancelled&) {
    const Uncancellable tasksMayUseTheCallersStack;
    shutdownNow();
    awaitTermination({});
  }
}

}  // namespace weft::detail
