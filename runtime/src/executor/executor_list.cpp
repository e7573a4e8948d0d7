// All executors by name, for metrics. The lock comes before theirs.

#include <map>

#include "executor_core.hpp"
#include "runtime/src/task/reclaim_guard.hpp"
#include "sched/src/scheduler/fair_shares.hpp"

namespace weft::detail {
namespace {

struct Namesakes {
  IntrusiveList<ExecutorCore> living;
  ExecutorLoad departed;  // So that no count falls while one of the name is left.
};

constinit AdaptiveLock executorsLock;

// Never destroyed, since executors may be static.
std::map<std::string, Namesakes>& executorsByName() {
  static auto* const all = new std::map<std::string, Namesakes>;
  return *all;
}

}  // namespace

void ExecutorCore::enlist() {
  const LockGuard held(executorsLock);
  executorsByName()[name_].living.pushBack(*this);
}

void ExecutorCore::delist() noexcept {
  ReclaimGuard::acquireEarlierGuards();  // They may have read the name.
  const LockGuard held(executorsLock);
  const auto entry = executorsByName().find(name_);
  entry->second.living.remove(*this);
  entry->second.living.empty() ? void(executorsByName().erase(entry))
                               : addLoadTo(entry->second.departed);
}

void ExecutorCore::addLoadTo(ExecutorLoad& sum) noexcept {
  const LockGuard held(lock_);
  const ExecutorStats own = counts();
  using S = ExecutorStats;
  for (const auto count : {&S::delayed, &S::queued, &S::running, &S::completed, &S::failed,
                           &S::cancelled, &S::rejected, &S::overQuota}) {
    sum.tasks.*count += own.*count;
  }
  const Tenant* tenant = isTenant() ? share_.load() : nullptr;
  sum.cpu += tenant ? tenant->used() : std::chrono::nanoseconds(turnNanos_.load());
}

std::vector<ExecutorLoad> ExecutorCore::loads() {
  std::vector<ExecutorLoad> loads;
  const LockGuard held(executorsLock);
  for (const auto& [name, namesakes] : executorsByName()) {
    ExecutorLoad& sum = loads.emplace_back(namesakes.departed);
    sum.name = name;
    for (ExecutorCore* each = namesakes.living.front(); each; each = each->listNext)
      each->addLoadTo(sum);
  }
  return loads;
}

}  // namespace weft::detail
