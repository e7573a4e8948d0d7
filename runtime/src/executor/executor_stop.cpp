// How an executor stops.

#include <algorithm>
#include <array>
#include <charconv>

#include "executor_core.hpp"
#include "runtime/src/task/cancel_each.hpp"
#include "sched/src/base/fatal.hpp"
#include "sched/src/process/lifecycle.hpp"

namespace weft::detail {
namespace {

// For cancelled tasks to unwind during an exit, which one that ignores it must not hold up.
constexpr std::chrono::milliseconds timeToUnwind{250};

bool awaitsSignal(const Parker& task) noexcept {
  using enum WaitReason;
  constexpr std::array signals{condition, semaphore, latch,   receive, select,
                               waitGroup, barrier,   promise, futex};
  return task.waiting() && std::ranges::count(signals, task.waitReason()) != 0;
}

}  // namespace

void ExecutorCore::enter(Phase phase) noexcept {
  Wakeups wakeups;
  const LockGuard held(lock_);
  phase_ = std::max(phase_, phase);
  wakeups.claimAll(awaitingCapacity_);
  if (onlyExemptAreLeft()) wakeups.claimAll(awaitingTermination_);
}

bool ExecutorCore::isShutDown() noexcept {
  const LockGuard held(lock_);
  return phase_ != Phase::open;
}

void ExecutorCore::discardWaiting() noexcept {
  for (;;) {
    UniqueLock held(lock_);
    ExecutorTask* task = queued_.size() != 0 ? queued_.front() : delayed_.list.front();
    if (!task) return;
    discard(*task, CancelReason::shutdown, held);
  }
}

void ExecutorCore::shutdown() noexcept {
  if (lifecycle::inForkedChild()) return;
  enter(Phase::draining);
  if (kind_ == Kind::scheduler) discardWaiting();
}

void ExecutorCore::shutdownNow() noexcept {
  if (!lifecycle::inForkedChild()) cancelAll(Caller::outsider);
}

void ExecutorCore::cancelAll(Caller caller) noexcept {
  enter(Phase::cancelling);
  UniqueLock held(lock_);
  cancelEach(running_.list, running_.count, CancelReason::shutdown, held);
  if (caller == Caller::outsider)
    cancelEach(slotless_.list, slotless_.count, CancelReason::shutdown, held);
  held.unlock();
  discardWaiting();
}

// Returns a task that cannot end before the calling thread continues, and whose exemption from the
// shutdown wait is as given. Returns null if there is none.
ExecutorTask* ExecutorCore::callersTask(bool exempt) noexcept {
  auto* own = dynamic_cast<ExecutorTask*>(lifecycle::onExitingThread()
                                              ? static_cast<Fiber*>(lifecycle::exitingFiber())
                                              : Fiber::current());
  if (own && own->executor_.get() == this && own->stage_ != Stage::forgotten &&
      own->exempt_ == exempt) {
    return own;
  }
  for (ExecutorTask* task = onCaller_.list.front(); task;
       task = IntrusiveList<ExecutorTask>::next(*task)) {
    if (task->caller_ == &Parker::current() && task->exempt_ == exempt) return task;
  }
  return nullptr;
}

ExecutorCore::Caller ExecutorCore::exemptCallersTasks() noexcept {
  UniqueLock held(lock_);
  while (ExecutorTask* own = callersTask(false)) {
    own->exempt_ = true;
    ++exempt_;
    if (own->stage_ != Stage::running) continue;
    moveAndRefill(*own, Stage::slotless, held);
    held.lock();
  }
  return callersTask(true) ? Caller::ownTask : Caller::outsider;
}

bool ExecutorCore::awaitEnd(Caller caller, Deadline deadline) {
  for (Waiter waiter(Parker::current());;) {
    UniqueLock held(lock_);
    if (onlyExemptAreLeft() && (live_ == 0 || caller == Caller::ownTask)) return true;
    if (!waitIn(awaitingTermination_, waiter, held, WaitReason::executor, deadline)) return false;
  }
}

bool ExecutorCore::awaitTermination(Deadline deadline) {
  Parker::enterWait();
  UniqueLock held(lock_);
  if (callersTask(false) || callersTask(true)) return false;
  held.unlock();
  return awaitEnd(Caller::outsider, deadline);
}

bool ExecutorCore::stop(Deadline grace) noexcept {
  if (lifecycle::inForkedChild()) return false;
  enter(Parker::current().mustStop() ? Phase::cancelling : Phase::draining);
  const Caller caller = exemptCallersTasks();
  shutdown();

  bool graceful = false;
  try {
    // This may also be a destructor that `shutdownNow` is running, with tasks still to discard.
    graceful = awaitEnd(caller, cancelling() ? Clock::time_point() : grace.when());
  } catch (const Cancelled&) {  // The caller's next wait will throw it again.
  }
  if (!graceful) {
    const Uncancellable tasksMayUseTheCallersStack;
    cancelAll(caller);
    awaitEnd(caller, {});
  }

  const LockGuard held(lock_);
  for (; ExecutorTask* own = callersTask(true); --exempt_) own->exempt_ = false;
  return graceful;
}

// It polls, since nothing announces that a task has gone idle.
bool ExecutorCore::pollUntilDrained(RealTime limit, IdleTasks idle) noexcept {
  for (std::optional<lifecycle::ExitWait> fibersRun;;) {
    if (kind_ == Kind::scheduler) discardWaiting();
    UniqueLock held(lock_);
    if (live_ == exempt_) return true;
    bool allIdle = idle == IdleTasks::stay && running_.count != 0;
    for (ExecutorTask* task = running_.list.front(); task && allIdle;
         task = IntrusiveList<ExecutorTask>::next(*task))
      allIdle = awaitsSignal(*task);
    held.unlock();
    if (allIdle || RealClock::now() >= limit) return allIdle;
    if (!fibersRun) fibersRun.emplace(lifecycle::NeedsFibers::yes);
    sleepInKernel(std::chrono::milliseconds(1));
  }
}

void ExecutorCore::drainAtExit(RealTime limit, IdleTasks idle) noexcept {
  const lifecycle::ExitWait wait(lifecycle::NeedsFibers::perhaps);
  exemptCallersTasks();
  if (pollUntilDrained(limit, idle)) return;

  UniqueLock held(lock_);
  const std::size_t left = live_ - exempt_;
  held.unlock();
  if (left == 0) return;
  std::array<char, 20> digits{};
  const std::string_view count(digits.data(),
                               std::to_chars(digits.begin(), digits.end(), left).ptr);
  writeDiagnostic({"executor \"", name(), "\" cancelled ", count, left == 1 ? " task" : " tasks",
                   " that had not ended in time for the exit"});
  discardWaiting();
  held.lock();
  cancelEach(running_.list, running_.count, CancelReason::shutdown, held);
  held.unlock();
  if (pollUntilDrained(RealClock::now() + timeToUnwind, IdleTasks::getTheGrace)) return;

  held.lock();
  for (ExecutorTask* task = running_.list.front(); task;
       task = IntrusiveList<ExecutorTask>::next(*task)) {
    if (task->cancelled() && !std::exchange(task->exempt_, true)) ++exempt_;
  }
}

// A thread's captures are destroyed under a guard, and may own an executor.
void ExecutorCore::close() noexcept {
  if (lifecycle::inForkedChild()) return;
  if (lifecycle::onExitingThread()) {
    shutdown();
    return drainAtExit(RealClock::now() + graceAtExit, IdleTasks::getTheGrace);
  }
  if (std::uncaught_exceptions() > 0) enter(Phase::cancelling);
  CancelState& cancelState = Parker::current().cancelState();
  const CancelState::Unshielded cancellationEndsTheWait(cancelState);
  if (!stop({})) cancelState.noteLostWork();
}

}  // namespace weft::detail
