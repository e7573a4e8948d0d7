// All executors by name, for metrics.

#include "executor_core.hpp"
#include "runtime/src/task/reclaim_guard.hpp"
#include "sched/src/scheduler/fair_shares.hpp"

namespace weft::detail {
namespace {

using ExecutorRegistry = NameRegistry<ExecutorCore, NameLoad>;

}  // namespace

void ExecutorCore::enlist() { ExecutorRegistry::instance().add(*this, name_); }

void ExecutorCore::delist() noexcept {
  ReclaimGuard::acquireEarlierGuards();  // A dump may have read the name.
  ExecutorRegistry::instance().remove(*this, *name_, [this](NameLoad& sums) { addLoadTo(sums); });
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
  using Entry = std::pair<SharedName, NameLoad>;
  auto entries = ExecutorRegistry::instance().collect<Entry>(
      "", [](const ExecutorRegistry::Group& group, std::vector<Entry>& found) {
        NameLoad& sum = found.emplace_back(group.name, group.departed).second;
        sum.inUse = !group.living.empty();
        for (ExecutorCore* each = group.living.front(); each; each = each->listNext)
          each->addLoadTo(sum);
      });
  std::vector<NameLoad> loads;
  loads.reserve(entries.size());
  for (auto& [name, sum] : entries) {
    sum.all.name = *name;
    sum.tenants.name = *name;
    loads.push_back(std::move(sum));
  }
  return loads;
}

}  // namespace weft::detail
