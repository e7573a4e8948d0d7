#include <optional>
#include <weft/when.hpp>

#include "runtime/src/task/completion.hpp"
#include "sched/src/sync/waiter.hpp"

namespace weft::detail {
namespace {

// Notes the order in which tasks end. It cannot go before all of them have.
class Arrivals {
 public:
  explicit Arrivals(std::span<const CompletionRef> tasks) : tasks_(tasks) {
    order_.reserve(tasks.size());
    observers_.assign(tasks.size(), Observer(*this));
    for (std::size_t i = 0; i < tasks.size(); ++i) tasks[i].get()->observeEnd(observers_[i]);
  }

  ~Arrivals() {
    const Uncancellable observersAreOnThisStack;
    for (const CompletionRef& task : tasks_) {
      if (!task.get()->ready()) task.get()->requestCancel(reason_);
    }
    while (taken_ < tasks_.size()) next({});
  }

  Arrivals(const Arrivals&) = delete;
  Arrivals& operator=(const Arrivals&) = delete;

  /// The index of the next to end. Empty if the time is up.
  std::optional<std::size_t> next(Deadline deadline) try {
    for (Waiter waiter(Parker::enterWait());;) {
      UniqueLock held(lock_);
      if (taken_ < order_.size()) return order_[taken_++];
      if (waitIn(waiters_, waiter, held, WaitReason::join, deadline)) continue;
      reason_ = CancelReason::timeQuota;
      return std::nullopt;
    }
  } catch (const Cancelled& cancelled) {
    reason_ = cancelled.reason();
    throw;
  }

 private:
  struct Observer final : EndObserver {
    explicit Observer(Arrivals& owner) noexcept : arrivals(&owner) {}

    void onEnd() noexcept override {
      Wakeups wakeups;
      const LockGuard held(arrivals->lock_);
      arrivals->order_.push_back(static_cast<std::size_t>(this - arrivals->observers_.data()));
      wakeups.claimAll(arrivals->waiters_);
    }

    Arrivals* arrivals;
  };

  std::span<const CompletionRef> tasks_;
  std::vector<Observer> observers_;
  CancelReason reason_ = CancelReason::requested;
  std::size_t taken_ = 0;
  AdaptiveLock lock_;
  std::vector<std::size_t> order_ WEFT_GUARDED_BY(lock_);
  WaitQueue waiters_ WEFT_GUARDED_BY(lock_);
};

bool isDecisive(const Completion& task, Decisive decisive) noexcept {
  return decisive == Decisive::any ||
         decisive == (task.succeeded() ? Decisive::success : Decisive::failure);
}

std::size_t findDecisive(std::span<const CompletionRef> tasks, Decisive decisive,
                         Deadline deadline) {
  Arrivals arrivals(tasks);
  std::size_t first = 0;
  for (std::size_t count = 0; count < tasks.size(); ++count) {
    const auto index = arrivals.next(deadline);
    if (!index) return tasks.size();
    if (isDecisive(*tasks[*index], decisive)) return *index;
    if (count == 0) first = *index;
  }
  return first;
}

}  // namespace

std::size_t decide(const TaskSet& set, Decisive decisive, Deadline deadline) {
  const auto tasks = set.tasks();
  std::size_t index = findDecisive(tasks, decisive, deadline);
  if (decisive == Decisive::none) return index;
  if (index == tasks.size()) throw TimedOut();
  // A cancellation must not be all that is heard of a group in which something failed.
  for (std::size_t i = 0; i < tasks.size() && tasks[index]->cancellation(); ++i) {
    if (!tasks[i]->succeeded() && !tasks[i]->cancellation()) index = i;
  }
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    if (i != index) tasks[i]->markRead();
  }
  return index;
}

void awaitAll(const TaskSet& set) {
  if (set.tasks().empty()) return;
  const CompletionRef& decisive = set.tasks()[decide(set, Decisive::failure)];
  followCancellation(decisive);
  decisive->peek();
}

void requireTasks(std::size_t count) {
  if (count == 0) throw std::invalid_argument("weft: there is no task to wait for");
}

TaskSet::~TaskSet() {
  const Uncancellable theyMayUseTheCallersStack;
  for (const CompletionRef& task : tasks_) {
    if (!task.ready()) task.cancel();
  }
  for (const CompletionRef& task : tasks_) task.join();
}

}  // namespace weft::detail
