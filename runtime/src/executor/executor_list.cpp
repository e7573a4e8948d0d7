// All executors by name, for metrics. Take the list's lock before any executor's.
//
// A counter must never fall. So a destroyed executor leaves its totals with its name, and the name
// keeps them for an executor that takes it later. Only the names that went out of use most recently
// are kept, since a program may make up a name for each executor.

#include <map>

#include "executor_core.hpp"
#include "runtime/src/task/reclaim_guard.hpp"
#include "sched/src/scheduler/fair_shares.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t maxUnusedNames = 4096;

// The executors that have one name.
struct NameGroup : ListLinks<NameGroup> {
  SharedName name;  // Owns the characters of the group's key.
  IntrusiveList<ExecutorCore> living;
  NameLoad departed;
};

struct ExecutorList {
  using Groups = std::map<std::string_view, NameGroup>;

  AdaptiveLock lock;
  Groups byName WEFT_GUARDED_BY(lock);
  IntrusiveList<NameGroup> unused WEFT_GUARDED_BY(lock);  // With no living executor, oldest first.
  std::size_t unusedCount WEFT_GUARDED_BY(lock) = 0;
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
  NameGroup& group = list.byName.find(*name_)->second;
  if (list.unused.contains(group)) {
    list.unused.remove(group);
    --list.unusedCount;
  }
  group.living.pushBack(*this);
}

void ExecutorCore::delist() noexcept {
  ReclaimGuard::acquireEarlierGuards();  // A dump may have read the name.
  ExecutorList& list = executorList();
  ExecutorList::Groups::node_type forgotten;  // Freed after the unlock.
  const LockGuard held(list.lock);
  NameGroup& group = list.byName.find(*name_)->second;
  group.living.remove(*this);
  addLoadTo(group.departed);
  if (!group.living.empty()) return;
  list.unused.pushBack(group);
  if (list.unusedCount < maxUnusedNames) {
    ++list.unusedCount;
  } else {
    forgotten = list.byName.extract(*list.unused.popFront()->name);
  }
}

void ExecutorCore::addLoadTo(NameLoad& sums) noexcept {
  const LockGuard held(lock_);
  const ExecutorStats own = counts();
  const Tenant* tenant = isTenant() ? share_.load() : nullptr;
  const auto cpu = tenant ? tenant->used() : std::chrono::nanoseconds(runNanos_.load());
  auto addTo = [&](ExecutorLoad& sum) {
    using S = ExecutorStats;
    for (const auto count : {&S::delayed, &S::queued, &S::running, &S::completed, &S::failed,
                             &S::cancelled, &S::rejected, &S::overQuota}) {
      sum.tasks.*count += own.*count;
    }
    sum.cpu += cpu;
  };
  addTo(sums.all);
  if (isTenant()) addTo(sums.tenants);
}

std::vector<NameLoad> ExecutorCore::loads() {
  ExecutorList& list = executorList();
  std::vector<NameLoad> loads;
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
    NameLoad& sum = loads.emplace_back(group.departed);
    sum.inUse = !group.living.empty();
    for (ExecutorCore* each = group.living.front(); each; each = each->listNext)
      each->addLoadTo(sum);
  }
  held.unlock();
  for (std::size_t i = 0; i < names.size(); ++i) {
    loads[i].all.name = *names[i];
    loads[i].tenants.name = *names[i];
  }
  return loads;
}

}  // namespace weft::detail
