// All executors by name, for metrics. Take the list's lock before any executor's.

#include <map>

#include "executor_core.hpp"
#include "runtime/src/task/reclaim_guard.hpp"
#include "sched/src/scheduler/fair_shares.hpp"

namespace weft::detail {
namespace {

// The executors that have one name.
struct NameGroup {
  SharedName name;  // Owns the characters of the group's key.
  IntrusiveList<ExecutorCore> living;
  ExecutorLoad departed;  // Totals of destroyed executors, so that the group's counts never fall.
};

struct ExecutorList {
  using Groups = std::map<std::string_view, NameGroup>;

  AdaptiveLock lock;
  Groups byName WEFT_GUARDED_BY(lock);
};

// Never destroyed, since executors may be static.
ExecutorList& executorList() {
  static auto* const list = new ExecutorList;
  return *list;
}

}  // namespace

void ExecutorCore::enlist() {
  ExecutorList& list = executorList();
  ExecutorList::Groups fresh;  // Allocated here, and if the name is known freed here, unlocked.
  fresh[*name_].name = name_;
  const LockGuard held(list.lock);
  list.byName.merge(fresh);
  list.byName.find(*name_)->second.living.pushBack(*this);
}

void ExecutorCore::delist() noexcept {
  ReclaimGuard::acquireEarlierGuards();  // A dump may have read the name.
  ExecutorList& list = executorList();
  ExecutorList::Groups::node_type emptied;  // Freed after the unlock.
  const LockGuard held(list.lock);
  const auto entry = list.byName.find(*name_);
  NameGroup& group = entry->second;
  group.living.remove(*this);
  if (group.living.empty()) {
    emptied = list.byName.extract(entry);
  } else {
    addLoadTo(group.departed);
  }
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
  sum.cpu += tenant ? tenant->used() : std::chrono::nanoseconds(runNanos_.load());
}

std::vector<ExecutorLoad> ExecutorCore::loads() {
  ExecutorList& list = executorList();
  std::vector<ExecutorLoad> loads;
  std::vector<SharedName> names;
  UniqueLock held(list.lock);
  while (names.capacity() < list.byName.size()) {
    const std::size_t count = list.byName.size();
    held.unlock();
    names.reserve(count);
    loads.reserve(names.capacity());
    held.lock();
  }
  for (const auto& [key, group] : list.byName) {
    names.push_back(group.name);
    ExecutorLoad& sum = loads.emplace_back(group.departed);
    for (ExecutorCore* each = group.living.front(); each; each = each->listNext)
      each->addLoadTo(sum);
  }
  held.unlock();
  for (std::size_t i = 0; i < names.size(); ++i) loads[i].name = *names[i];
  return loads;
}

}  // namespace weft::detail
