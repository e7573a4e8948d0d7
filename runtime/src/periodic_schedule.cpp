#include "periodic_schedule.hpp"

#include "sched/src/lifecycle.hpp"

namespace weft::detail {

class PeriodicSchedule::Run final : public DelayedTask {
 public:
  Run(PeriodicSchedule& schedule, std::string name) noexcept
      : DelayedTask(schedule.executor_, std::move(name), HasReader::no), schedule_(schedule) {}

 private:
  void afterEndIsKnown() noexcept override {
    schedule_.runEnded();
    DelayedTask::afterEndIsKnown();
  }

  PeriodicSchedule& schedule_;
};

bool PeriodicSchedule::scheduleRun(Deadline when) {
  auto body = [this] {
    started_ = Clock::now();
    payload().run();
  };
  Run& run = create<Run>(recipeFor<void>(body), *this, executor_->nextThreadName());
  due_ = when.when();
  started_.reset();

  // Under the lock, so that a cancel finds either no run or one that the executor knows.
  std::unique_lock held(lock_);
  if (cancelled_ || executor_->schedule(run, when)) {
    held.unlock();
    run.destroyUnused();
    return false;
  }
  run_ = &run;
  held.unlock();
  run.release();
  return true;
}

Deadline PeriodicSchedule::nextStart() const noexcept {
  if (rhythm_ == Rhythm::fixedDelay) return period_;
  // The first beat after this run began. If that has passed too, the next run is the late one.
  const Clock::time_point began = std::max(started_.value_or(Clock::now()), due_);
  return Deadline::after(began - (began - due_) % period_.nanoseconds(), period_);
}

void PeriodicSchedule::runEnded() noexcept {
  if (lifecycle::inForkedChild()) return;
  const CompletionRef keepAlive = share();  // The next run may be the last, and end before this.
  {
    const std::lock_guard held(lock_);
    run_ = nullptr;
  }
  try {
    if (scheduleRun(nextStart())) return;
  } catch (const std::bad_alloc&) {
    setFailure(std::current_exception());
  }
  finish();
  release();
}

CompletionRef PeriodicSchedule::currentRun() noexcept {
  const std::lock_guard held(lock_);
  return run_ ? run_->share() : CompletionRef();
}

bool PeriodicSchedule::needsCaller() noexcept {
  const CompletionRef run = currentRun();
  return run && static_cast<Run*>(run.get()) == Fiber::current();
}

void PeriodicSchedule::requestCancel(CancelReason reason) noexcept {
  if (lifecycle::inForkedChild()) return;
  {
    const std::lock_guard held(lock_);
    cancelled_ = true;
  }
  if (const CompletionRef run = currentRun()) run.get()->requestCancel(reason);
}

}  // namespace weft::detail
