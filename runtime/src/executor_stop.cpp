// How an executor stops.

#include "cancel_each.hpp"
#include "executor_core.hpp"
#include "sched/src/lifecycle.hpp"

namespace weft::detail {

void ExecutorCore::enter(Phase phase) noexcept {
  Wakeups wakeups;
  const Held held(lock_);
  phase_ = std::max(phase_, phase);
  wakeups.claimAll(awaitingRoom_);
  if (terminated()) wakeups.claimAll(awaitingTermination_);
}

void ExecutorCore::discardWaiting() noexcept {
  for (;;) {
    Held held(lock_);
    ExecutorTask* task = (queued_.count != 0 ? queued_ : delayed_).list.front();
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
  if (lifecycle::inForkedChild()) return;
  enter(Phase::cancelling);
  Held held(lock_);
  cancelEach(running_.list, running_.count, CancelReason::shutdown, held);
  held.unlock();
  discardWaiting();
}

// A task that cannot end before the calling thread goes on.
ExecutorTask* ExecutorCore::callersTask() noexcept {
  auto* own = dynamic_cast<ExecutorTask*>(Fiber::current());
  if (own && own->executor_.get() == this && own->stage_ != Stage::forgotten) return own;
  for (ExecutorTask* task = onCaller_.list.front(); task;
       task = IntrusiveList<ExecutorTask>::next(*task)) {
    if (task->caller_ == &Parker::current()) return task;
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

bool ExecutorCore::stop(Deadline grace) noexcept {
  if (lifecycle::halted()) return false;
  enter(Parker::current().mustStop() ? Phase::cancelling : Phase::draining);

  Held held(lock_);
  for (; ExecutorTask* own = callersTask(); held.lock())
    moveAndRefill(*own, Stage::forgotten, held);
  const bool idle = live_ == 0;
  // This may also be a destructor that `shutdownNow` is running, with tasks still to discard.
  const bool cancelling = phase_ == Phase::cancelling;
  held.unlock();

  shutdown();
  try {
    if (idle || (!cancelling && awaitTermination(grace))) return true;
  } catch (const Cancelled&) {  // The caller's next wait will throw it again.
  }
  const Uncancellable tasksMayUseTheCallersStack;
  shutdownNow();
  awaitTermination({});
  return false;
}

// A thread's captures are destroyed under a guard, and may own an executor.
void ExecutorCore::close() noexcept {
  if (lifecycle::halted()) return;
  if (std::uncaught_exceptions() > 0) enter(Phase::cancelling);
  const Parker::Unshielded cancellationEndsTheWait;
  stop({});
}

}  // namespace weft::detail
