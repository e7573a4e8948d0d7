// How tasks enter an executor and leave it. Stopping it is in executor_stop.cpp.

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

ExecutorCore::Tasks* ExecutorCore::tasksIn(Stage stage) noexcept {
  switch (stage) {
    case Stage::delayed:
      return &delayed_;
    case Stage::queued:
      return &queued_;
    case Stage::running:
      return &running_;
    case Stage::unplaced:
      return &unplaced_;
    case Stage::onCaller:
      return &onCaller_;
    default:
      return nullptr;
  }
}

void ExecutorCore::moveTo(ExecutorTask& task, Stage stage) noexcept {
  const Stage from = std::exchange(task.stage_, stage);
  if (Tasks* tasks = tasksIn(from)) {
    tasks->list.remove(task);
    --tasks->count;
  }
  if (Tasks* tasks = tasksIn(stage)) {
    tasks->list.pushBack(task);
    ++tasks->count;
  }
  if (from == Stage::fresh) ++live_;
  if (stage == Stage::forgotten) --live_;
  if (stage == Stage::onCaller) task.caller_ = &Parker::current();
}

// True if it has a place, and is to be started once the lock is free.
bool ExecutorCore::admit(ExecutorTask& task) noexcept {
  moveTo(task, hasPlace() ? Stage::running : Stage::queued);
  return task.stage_ == Stage::running;
}

ExecutorCore::Verdict ExecutorCore::submit(ExecutorTask& task, std::optional<Deadline> patience) {
  if (patience) Parker::enterWait();
  Held held(lock_);
  if (phase_ != Phase::open) return RejectReason::shutDown;

  if (!hasRoom()) {
    Waiter waiter(Parker::current(), &task);
    if (!patience || !waitIn(awaitingRoom_, waiter, held, WaitReason::executor, *patience)) {
      return RejectReason::overloaded;
    }
    return waiter.served ? Verdict() : RejectReason::shutDown;
  }

  if (kind_ == Kind::caller) {
    moveTo(task, Stage::onCaller);
    held.unlock();
    task.endOnCaller();
  } else if (admit(task)) {
    // Under a limit, it must not overtake a task that has just left the queue.
    const Placement placement = maxRunning_ == SIZE_MAX ? Placement::next : Placement::last;
    held.unlock();
    Scheduler::start(task, placement);
  }
  return std::nullopt;
}

ExecutorCore::Verdict ExecutorCore::schedule(DelayedTask& task, Deadline when) noexcept {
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
  if (task.stage_ != Stage::delayed || phase_ != Phase::open || !admit(task)) return;
  held.unlock();
  Scheduler::start(task, Placement::last);
}

void ExecutorCore::moveAndRefill(ExecutorTask& task, Stage stage, Held& held) noexcept {
  moveTo(task, stage);
  Wakeups submitters;
  FiberList toStart;
  const bool startsMore =
      phase_ == Phase::open || (phase_ == Phase::draining && kind_ == Kind::pool);
  if (ExecutorTask* next = queued_.list.front(); next && startsMore && hasPlace()) {
    moveTo(*next, Stage::running);
    toStart.pushBack(*next);
  }
  if (Waiter* submitter = hasRoom() ? submitters.claimOne(awaitingRoom_) : nullptr) {
    auto& waiting = *static_cast<ExecutorTask*>(submitter->payload);
    if (admit(waiting)) toStart.pushBack(waiting);
    submitter->served = true;
  }
  held.unlock();
  while (Fiber* fiber = toStart.popFront()) Scheduler::start(*fiber, Placement::last);
}

void ExecutorCore::vacate(ExecutorTask& task) noexcept {
  if (lifecycle::inForkedChild()) return;
  Held held(lock_);
  ++(task.succeeded()      ? totals_.completed
     : task.cancellation() ? totals_.cancelled
                           : totals_.failed);
  if (task.stage_ != Stage::onCaller) moveAndRefill(task, Stage::ending, held);
}

bool ExecutorCore::cancelling() noexcept {
  const Held held(lock_);
  return phase_ == Phase::cancelling;
}

void ExecutorCore::forget(ExecutorTask& task) noexcept {
  if (lifecycle::inForkedChild()) return;
  Wakeups wakeups;
  const Held held(lock_);
  moveTo(task, Stage::forgotten);
  if (onlyExcusedAreLeft()) wakeups.claimAll(awaitingTermination_);
}

void ExecutorCore::discard(ExecutorTask& task, CancelReason reason, Held& held) noexcept {
  const bool disarmed = task.stage_ == Stage::delayed &&
                        scheduler_.delay().disarm(static_cast<DelayedTask&>(task).startTimer_);
  moveAndRefill(task, Stage::onCaller, held);
  if (disarmed) task.release();
  task.cancel(reason);
  task.endOnCaller();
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

void ExecutorCore::countRejection() noexcept {
  const Held held(lock_);
  ++totals_.rejected;
}

ExecutorStats ExecutorCore::stats() noexcept {
  const Held held(lock_);
  ExecutorStats stats = totals_;
  stats.delayed = delayed_.count;
  stats.queued = queued_.count;
  stats.running = kind_ == Kind::caller ? onCaller_.count : running_.count + unplaced_.count;
  return stats;
}

}  // namespace weft::detail
