#include "periodic_schedule.hpp"

#include "sched/src/base/random.hpp"
#include "sched/src/process/lifecycle.hpp"

namespace weft::detail {

class PeriodicSchedule::Run final : public DelayedTask {
 public:
  Run(PeriodicSchedule& schedule, std::string name) noexcept
      : DelayedTask(schedule.executor_, std::move(name), HasReader::no), schedule_(schedule) {
    Inheritance(schedule.inheritance_).swap(locals().inheritance());
  }

 private:
  void beforeEndIsKnown() noexcept override {
    if (schedule_.started_ || failure()) schedule_.countRun(failure());
    DelayedTask::beforeEndIsKnown();
  }

  void afterEndIsKnown() noexcept override {
    // An exit cancels runs without shutting their executor down.
    if (cancelReason() == CancelReason::shutdown) schedule_.stopScheduling();
    schedule_.runEnded();
    DelayedTask::afterEndIsKnown();
  }

  PeriodicSchedule& schedule_;
};

PeriodicSchedule::PeriodicSchedule(std::shared_ptr<ExecutorCore> executor, Duration period,
                                   Rhythm rhythm, const PeriodicOptions& options) noexcept
    : Completion(HasReader::no),
      executor_(std::move(executor)),
      period_(period),
      rhythm_(rhythm),
      options_(options) {}

Duration PeriodicSchedule::nextJitter() const noexcept {
  const auto maxJitter = static_cast<std::uint64_t>(options_.jitter.nanoseconds().count());
  return std::chrono::duration<std::uint64_t, std::nano>(randomBits() % (maxJitter + 1));
}

bool PeriodicSchedule::scheduleRun(Deadline beat) {
  auto body = [this] {
    started_ = Clock::now();
    payload().run();
  };
  Run& run = create<Run>(recipeFor<void>(body), *this, executor_->nextThreadName());
  UnusedGuard unused(run);
  beat_ = beat.when();
  started_.reset();
  const Deadline when = Deadline::after(beat_, nextJitter());

  // Under the lock, so that a cancel finds either no run or one that the executor knows.
  const LockGuard held(lock_);
  if (stopped_ || executor_->schedule(run, when)) return false;
  run_ = &run;
  unused.dismiss();
  return true;
}

Deadline PeriodicSchedule::nextBeat() noexcept {
  if (rhythm_ == Rhythm::fixedDelay) return period_;
  if (options_.missedRuns == MissedRuns::makeUp) return Deadline::after(beat_, period_);
  // The first beat after this run began. If that has passed too, the next run is the late one.
  const auto missed = (std::max(started_.value_or(beat_), beat_) - beat_) / period_.nanoseconds();
  const LockGuard held(lock_);
  stats_.skipped += static_cast<std::uint64_t>(missed);
  return Deadline::after(beat_ + missed * period_.nanoseconds(), period_);
}

void PeriodicSchedule::countRun(std::exception_ptr error) noexcept {
  const LockGuard held(lock_);
  ++stats_.runs;
  if (!error) return;
  ++stats_.failures;
  std::swap(stats_.lastError, error);  // The old one goes after the lock.
  if (options_.onError == OnError::stop) stopped_ = true;
}

void PeriodicSchedule::runEnded() noexcept {
  if (lifecycle::inForkedChild()) return;
  const CompletionRef keepAlive = share();  // The next run may be the last, and end before this.
  {
    const LockGuard held(lock_);
    run_ = nullptr;
  }
  try {
    if (scheduleRun(nextBeat())) return;
  } catch (const std::bad_alloc&) {
    setFailure(std::current_exception());
  }
  inheritance_.clear();
  finish();
  release();
}

CompletionRef PeriodicSchedule::currentRun() noexcept {
  const LockGuard held(lock_);
  return run_ ? run_->share() : CompletionRef();
}

bool PeriodicSchedule::needsCaller() noexcept {
  const CompletionRef run = currentRun();
  return run && static_cast<Run*>(run.get()) == Fiber::current();
}

void PeriodicSchedule::stopScheduling() noexcept {
  const LockGuard held(lock_);
  stopped_ = true;
}

void PeriodicSchedule::requestCancel(CancelReason reason) noexcept {
  if (lifecycle::inForkedChild()) return;
  stopScheduling();
  if (const CompletionRef run = currentRun()) run.get()->requestCancel(reason);
}

PeriodicStats PeriodicSchedule::stats() noexcept {
  const LockGuard held(lock_);
  return stats_;
}

}  // namespace weft::detail
