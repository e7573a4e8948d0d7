#include "periodic_schedule.hpp"

#include <exception>

#include "sched/src/process/lifecycle.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {

class PeriodicSchedule::Run final : public DelayedTask {
 public:
  Run(PeriodicSchedule& schedule, std::string name) noexcept
      : DelayedTask(schedule.executor_, std::move(name), HasReader::no), schedule_(schedule) {
    Inheritance(schedule.inheritance_).swap(locals().inheritance());
  }

  /// The task's body.
  void perform() {
    ran_ = schedule_.beginRun();
    if (!ran_) return;
    armTimeLimit();
    // A run that has overrun fails, however it takes its cancellation.
    try {
      schedule_.payload().run();
    } catch (const Cancelled&) {
      if (!overran()) throw;
    } catch (const std::exception&) {
      if (!overran()) throw;
      std::throw_with_nested(TimedOut());  // A library reports its interrupted call in its own way.
    }
    if (overran()) throw TimedOut();
  }

 private:
  // Holds a reference from being armed until it expires or is disarmed.
  struct LimitTimer final : detail::Timer {
    explicit LimitTimer(Run& owner) noexcept : run(owner) {}
    void expire() noexcept override {
      run.finishCancellingElsewhere(run.markCancelled(CancelReason::timeQuota));
      run.release();
    }
    Run& run;
  };

  void armTimeLimit() noexcept {
    if (const Quota& timeout = schedule_.options_.runTimeout) limit_ = *timeout;
    if (limit_.never()) return;
    retain();
    Scheduler& scheduler = *Scheduler::ifStarted();
    scheduler.delay().arm(limitTimer_, limit_.when(), scheduler.someCore().index());
  }

  [[nodiscard]] bool overran() const noexcept {
    return limit_.passed() &&
           cancelReason().value_or(CancelReason::timeQuota) == CancelReason::timeQuota;
  }

  [[nodiscard]] Deadline expiry() const noexcept override { return limit_; }

  void beforeEndIsKnown() noexcept override {
    if (!limit_.never() && Scheduler::ifStarted() &&
        Scheduler::ifStarted()->delay().disarm(limitTimer_))
      release();
    if (failure() && !ran_) ran_ = schedule_.beginRun();  // It got no stack, and has used its beat.
    if (ran_) schedule_.countRun(failure());
    DelayedTask::beforeEndIsKnown();
  }

  void afterEndIsKnown() noexcept override {
    // An exit cancels runs without shutting their executor down.
    if (cancelReason() == CancelReason::shutdown) schedule_.stopScheduling();
    schedule_.runEnded(ran_);
    DelayedTask::afterEndIsKnown();
  }

  PeriodicSchedule& schedule_;
  bool ran_ = false;
  Deadline limit_;
  LimitTimer limitTimer_{*this};
};

PeriodicSchedule::PeriodicSchedule(std::shared_ptr<ExecutorCore> executor, Timetable timetable,
                                   PeriodicOptions options) noexcept
    : Completion(HasReader::no),
      executor_(std::move(executor)),
      options_(std::move(options)),
      timetable_(std::move(timetable)) {}

bool PeriodicSchedule::open() {
  enlist();
  try {
    if (scheduleRun()) return true;
  } catch (...) {
    delist();
    throw;
  }
  delist();
  return false;
}

StartTime PeriodicSchedule::nextStart() const noexcept {
  return runRequestedAt_ ? StartTime(Deadline(Clock::now())) : timetable_.start();
}

// Returns false if the schedule has been stopped or the executor shut down.
bool PeriodicSchedule::scheduleRun() {
  Scheduler::instance();
  auto body = [] { static_cast<Run*>(Fiber::current())->perform(); };
  Run& run = create<Run>(recipeFor<void>(body), *this,
                         options_.name.empty() ? executor_->nextThreadName() : options_.name);
  UnusedGuard unused(run);

  // Under the lock, so that a cancel finds either no run or one that the executor knows.
  const LockGuard held(lock_);
  if (stopped_ || executor_->schedule(run, nextStart())) return false;
  run_ = &run;
  unused.dismiss();
  return true;
}

// Calls `change` on a copy, without the lock. If `reschedule` comes in between, that one stands.
template <class Change>
void PeriodicSchedule::amendTimetable(Change change) noexcept {
  UniqueLock held(lock_);
  Timetable amended = timetable_;
  const std::uint64_t timesRescheduled = timesRescheduled_;
  held.unlock();
  change(amended);
  held.lock();
  if (timesRescheduled == timesRescheduled_) std::swap(timetable_, amended);
  held.unlock();
}

// Returns false if there is no run to make.
bool PeriodicSchedule::beginRun() noexcept {
  constexpr std::chrono::nanoseconds zero{0};
  {
    const LockGuard held(lock_);
    if (stopped_ || (!runRequestedAt_ && timetable_.timeLeft() > zero)) return false;
    runRequestedAt_.reset();
    runningSince_ = Clock::now();
  }
  std::uint64_t skipped = 0;
  amendTimetable([&](Timetable& timetable) {
    if (timetable.timeLeft() <= zero) skipped = timetable.takeBeat();
  });
  if (skipped == 0) return true;
  const LockGuard held(lock_);
  stats_.skipped += skipped;
  return true;
}

void PeriodicSchedule::countRun(std::exception_ptr error) noexcept {
  const LockGuard held(lock_);
  ++stats_.runs;
  if (!error) return;
  ++stats_.failures;
  std::swap(stats_.lastError, error);  // The old one goes after the lock.
  if (options_.onError == OnError::stop) stopped_ = true;
}

void PeriodicSchedule::runEnded(bool ran) noexcept {
  if (lifecycle::inForkedChild()) return;
  const CompletionRef keepAlive = share();  // The next run may be the last, and end before this.
  amendTimetable([ran](Timetable& timetable) {
    if (ran) timetable.restartDelay();
    timetable.followWallClock();
  });
  {
    const LockGuard held(lock_);
    run_ = nullptr;
    runningSince_.reset();
  }
  try {
    if (scheduleRun()) return;
  } catch (const std::bad_alloc&) {
    setFailure(std::current_exception());
  }
  stopScheduling();
  delist();
  inheritance_.clear();
  finish();
  release();
}

CompletionRef PeriodicSchedule::currentRun() noexcept {
  const LockGuard held(lock_);
  return run_ ? run_->share() : CompletionRef();
}

bool PeriodicSchedule::needsCaller() noexcept {
  const LockGuard held(lock_);
  return run_ && run_ == Fiber::current();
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

void PeriodicSchedule::stopAfterPresentRun() noexcept {
  if (lifecycle::inForkedChild()) return;
  UniqueLock held(lock_);
  stopped_ = true;
  const bool inRun = runningSince_.has_value();
  held.unlock();
  if (!inRun) requestCancel(CancelReason::requested);
}

bool PeriodicSchedule::runNow() noexcept {
  if (lifecycle::inForkedChild()) return false;
  const LockGuard held(lock_);
  if (!makesMoreRuns()) return false;
  if (runRequestedAt_) return true;
  runRequestedAt_ = Clock::now();
  if (run_) executor_->moveStart(*run_, nextStart());
  return true;
}

// The old timetable is destroyed with the argument, after the unlock.
bool PeriodicSchedule::replaceTimetable(Timetable timetable) noexcept {
  const LockGuard held(lock_);
  if (!makesMoreRuns()) return false;
  std::swap(timetable_, timetable);
  ++timesRescheduled_;
  if (run_) executor_->moveStart(*run_, nextStart());
  return true;
}

bool PeriodicSchedule::reschedule(Duration period) {
  lifecycle::refuseInForkedChild();
  UniqueLock held(lock_);
  const Rhythm rhythm = timetable_.rhythm();
  held.unlock();
  return replaceTimetable(Timetable(rhythm, period, period, options_));
}

bool PeriodicSchedule::reschedule(const Cron& cron) {
  lifecycle::refuseInForkedChild();
  return replaceTimetable(Timetable(cron, options_));
}

}  // namespace weft::detail
