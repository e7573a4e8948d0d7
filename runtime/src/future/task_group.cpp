#include "task_group.hpp"

#include <algorithm>
#include <weft/detail/error_report.hpp>
#include <weft/this_thread.hpp>

#include "runtime/src/task/cancel_each.hpp"
#include "sched/src/base/thread_local.hpp"
#include "sched/src/process/lifecycle.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {

class TaskGroup::Child final : public Task, public ListLinks<Child> {
 public:
  Child(std::shared_ptr<TaskGroup> owner, std::string name, std::uint32_t stackSize) noexcept
      : Task(std::move(name), {stackSize}, HasReader::yes), group(std::move(owner)) {}

  [[nodiscard]] const void* scopeAddress() const noexcept override { return &group->joiners_; }

  [[nodiscard]] Deadline expiry() const noexcept override { return group->deadline_; }

  std::shared_ptr<TaskGroup> group;
  bool forkedTooLate = false;
  ResultRef result;  // Its own, while the group may yet want it.
  std::exception_ptr unreadFailure;

 private:
  void run() noexcept override {
    if (forkedTooLate) {
      endCancelled();
    } else {
      Task::run();
    }
  }

  [[nodiscard]] bool beingCancelled() noexcept override {
    const LockGuard held(group->lock_);
    return cancelled() || group->cancelled_;
  }

  void beforeEndIsKnown() noexcept override {
    unreadFailure = failure();
    if (unreadFailure) leaveReportingToOthers();
    group->childEnded(*this);
  }

  void afterEndIsKnown() noexcept override {
    result = {};
    group->childLeft();
  }
};

// Takes a cancellation down nested scopes in a loop, since they may be deeper than any stack.
// Cancelling a child runs the stop callbacks of that child's own scopes. Each of those adds its
// group to the cascade that is under way, and returns.
class TaskGroup::Cascade {
 public:
  static void pass(TaskGroup& group, const Fiber& owner) noexcept {
    // A stop callback of the program's may cancel some other thread, and then wait for it.
    const auto* child = innermost_ ? dynamic_cast<const Child*>(&owner) : nullptr;
    if (child && child->group == innermost_->present_) return innermost_->add(group);

    Cascade cascade;
    Cascade* outer = std::exchange(innermost_, &cascade);
    for (cascade.add(group); cascade.takeNext();) cascade.present_->cancelChildren();
    innermost_ = outer;
  }

 private:
  void add(TaskGroup& group) noexcept {
    group.nextInCascade_ = std::exchange(pending_, group.shared_from_this());
  }

  bool takeNext() noexcept {
    present_ = std::exchange(pending_, nullptr);
    if (present_) pending_ = std::move(present_->nextInCascade_);
    return present_ != nullptr;
  }

  static inline WEFT_THREAD_LOCAL Cascade* innermost_ = nullptr;

  std::shared_ptr<TaskGroup> present_;
  std::shared_ptr<TaskGroup> pending_;
};

void TaskGroup::PassOnCancellation::operator()() const noexcept {
  if (group.markCancelled(*owner.cancelReason())) Cascade::pass(group, owner);
}

void TaskGroup::open(Deadline deadline) {
  deadline_ = std::min(deadline.when(), Parker::current().deadline().when());
  if (Fiber* owner = Fiber::current()) {
    // Under a guard the owner's cancellation is held back, and so it is from the children.
    if (!owner->cancelState().shielded())
      onOwnerCancelled_.emplace(owner->stopToken(), PassOnCancellation{*this, *owner});
  }
  if (deadline.never()) return;
  // A thread, since cancelling runs the children's stop callbacks.
  auto watch = [this, deadline] {
    this_thread::sleepUntil(deadline);
    expire();
  };
  watchdog_ = startThread({.name = "scope-deadline"}, recipeFor<void>(watch), HasReader::no);
}

ResultRef TaskGroup::fork(const Recipe& recipe) {
  const std::uint32_t stackSize = Scheduler::instance().settings().stackSize;
  auto& child = Completion::create<Child>(recipe, shared_from_this(),
                                          std::string(this_thread::name()), stackSize);
  ResultRef result;
  ResultRef& holder = goal_ == Goal::oneSucceeds ? child.result : result;
  holder = ResultRef(CompletionRef(&child));

  UniqueLock held(lock_);
  running_.pushBack(child);
  ++runningCount_;
  ++live_;

  child.forkedTooLate = cancelled_.has_value();
  if (cancelled_) child.cancel(*cancelled_);  // It has no stop callbacks yet.
  timedOut_ = timedOut_ || expired_;
  held.unlock();

  Scheduler::start(child, Placement::next);
  yieldIfSliceExpired();
  return result;
}

void TaskGroup::childEnded(Child& child) noexcept {
  UniqueLock held(lock_);
  running_.remove(child);
  --runningCount_;
  bool decided = false;
  if (child.unreadFailure) {
    child.retain();
    failed_.pushBack(child);
    if (!firstFailure_) firstFailure_ = child.unreadFailure;
    decided = goal_ == Goal::allSucceed;
  } else if (goal_ == Goal::oneSucceeds && child.succeeded() && !hasWinner_) {
    hasWinner_ = true;
    winner_ = std::move(child.result);
    decided = true;
  }
  held.unlock();
  if (decided) cancel(CancelReason::requested);
}

void TaskGroup::childLeft() noexcept {
  Wakeups wakeups;
  const LockGuard held(lock_);
  if (--live_ == 0) wakeups.claimAll(joiners_);
}

// Children that are forked from now on are cancelled already.
bool TaskGroup::markCancelled(CancelReason reason) noexcept {
  const LockGuard held(lock_);
  if (cancelled_) return false;
  cancelled_ = reason;
  return true;
}

void TaskGroup::cancelChildren() noexcept {
  UniqueLock held(lock_);
  cancelEach(running_, runningCount_, *cancelled_, held);
}

void TaskGroup::cancel(CancelReason reason) noexcept {
  if (markCancelled(reason)) cancelChildren();
}

void TaskGroup::expire() noexcept {
  {
    const LockGuard held(lock_);
    expired_ = !cancelled_;
    timedOut_ = expired_ && runningCount_ > 0;
  }
  cancel(CancelReason::timeQuota);
}

void TaskGroup::awaitChildren() {
  for (Waiter waiter(Parker::enterWait());;) {
    UniqueLock held(lock_);
    if (live_ == 0) return;
    waitIn(joiners_, waiter, held, WaitReason::join);
  }
}

TaskGroup::Child* TaskGroup::popFailed() noexcept {
  const LockGuard held(lock_);
  return failed_.popFront();
}

ResultRef TaskGroup::join() {
  if (auto* caller = dynamic_cast<Child*>(Fiber::current());
      caller && caller->group.get() == this) {
    throw std::system_error(std::make_error_code(std::errc::resource_deadlock_would_occur),
                            "weft: a child joins its own scope");
  }
  try {
    awaitChildren();
  } catch (const Cancelled& cancelled) {
    const Uncancellable theyMayUseTheCallersStack;
    cancel(cancelled.reason());
    awaitChildren();
    throw;
  }

  while (Child* child = popFailed()) {
    child->unreadFailure = nullptr;
    child->release();
  }
  UniqueLock held(lock_);
  if (hasWinner_) return std::move(winner_);
  const bool timedOut = timedOut_;
  const std::exception_ptr failure = firstFailure_;
  const std::optional<CancelReason> cancelled = cancelled_;
  held.unlock();  // The exceptions' messages are allocated.

  if (timedOut && (goal_ == Goal::oneSucceeds || !failure)) throw TimedOut();
  if (failure) std::rethrow_exception(failure);
  if (goal_ == Goal::allSucceed) return {};
  if (cancelled) throw TaskCancelled(*cancelled);
  throw std::logic_error("weft: this FirstSuccessScope has no child that could succeed");
}

void TaskGroup::close() noexcept {
  onOwnerCancelled_.reset();
  if (lifecycle::inForkedChild()) return;
  const Uncancellable destructorsDoNotThrow;
  const bool outOfTime = Parker::current().cancelState().sawLimitExpire();
  cancel(outOfTime ? CancelReason::timeQuota : CancelReason::requested);
  watchdog_.cancel();
  if (watchdog_) watchdog_.join();
  awaitChildren();

  while (Child* child = popFailed()) {
    const std::exception_ptr failure = std::exchange(child->unreadFailure, nullptr);
    if (!child->wasRead()) reportError(child->name(), failure);
    child->release();
  }
  dropOutcome();
}

// Takes no lock: every child has left, and the destructors that this runs are user code.
void TaskGroup::dropOutcome() noexcept WEFT_NO_THREAD_SAFETY_ANALYSIS {
  winner_ = {};
  firstFailure_ = nullptr;
}

ScopeCore::ScopeCore(Goal goal, Deadline deadline) : group_(std::make_shared<TaskGroup>(goal)) {
  group_->open(deadline);
}

ScopeCore::~ScopeCore() { group_->close(); }

ResultRef ScopeCore::fork(const Recipe& recipe) { return group_->fork(recipe); }

ResultRef ScopeCore::join() { return group_->join(); }

void ScopeCore::cancel() noexcept { group_->cancel(CancelReason::requested); }

}  // namespace weft::detail
