#include "executor_task.hpp"

#include "executor_core.hpp"

namespace weft::detail {

ExecutorTask::ExecutorTask(std::shared_ptr<ExecutorCore> executor, std::string name,
                           HasReader reader) noexcept
    : Task(std::move(name), executor->stackChoice(), reader), executor_(std::move(executor)) {
  if (!executor_->isTenant()) timeRuns();
}

std::string_view ExecutorTask::executorName() const noexcept { return executor_->name(); }

void ExecutorTask::countRunTime(std::chrono::nanoseconds length) noexcept {
  executor_->countRunTime(length);
}

void ExecutorTask::requestCancel(CancelReason reason) noexcept { executor_->cancel(*this, reason); }

void ExecutorTask::run() noexcept {
  if (cancelled()) {
    endCancelled();
  } else {
    Task::run();
  }
}

bool ExecutorTask::beingCancelled() noexcept { return cancelled() || executor_->cancelling(); }

void ExecutorTask::endOnCaller() noexcept {
  run();
  retire();
}

// Whoever sees the end finds the concurrency slot free, and whoever sees the executor terminated
// finds every future ready and every failure reported.
void ExecutorTask::beforeEndIsKnown() noexcept { executor_->vacate(*this); }

void ExecutorTask::afterEndIsKnown() noexcept { executor_->forget(*this); }

void ExecutorTask::finishCancellingElsewhere(Marked marked) noexcept {
  if (marked == Marked::before) return;
  if (!hasStopToken()) {
    if (marked == Marked::nowAndClaimed) deliver(Placement::last);
    return;
  }
  try {
    auto runCallbacks = [this, marked, keepAlive = share()] { finishCancelling(marked); };
    startThread({.name = "quota"}, recipeFor<void>(std::move(runCallbacks)), HasReader::no);
  } catch (const std::exception&) {
    finishCancelling(marked);  // With no memory, better on this thread than not at all.
  }
}

DelayedTask::DelayedTask(std::shared_ptr<ExecutorCore> executor, std::string name,
                         HasReader reader) noexcept
    : ExecutorTask(std::move(executor), std::move(name), reader) {
  shareAccount(nullptr);
}

void DelayedTask::StartTimer::expire() noexcept {
  task.executor()->timeHasCome(task);
  task.release();
}

}  // namespace weft::detail
