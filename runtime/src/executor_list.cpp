// The list of all executors, for metrics. Its lock comes before theirs.

#include "executor_core.hpp"
#include "sched/src/fair_shares.hpp"

namespace weft::detail {
namespace {

constinit ShortLock executorsLock;
constinit IntrusiveList<ExecutorCore> allExecutors;

}  // namespace

void ExecutorCore::enlist() noexcept {
  const Held held(executorsLock);
  allExecutors.pushBack(*this);
}

void ExecutorCore::delist() noexcept {
  const Held held(executorsLock);
  allExecutors.remove(*this);
}

std::vector<ExecutorLoad> ExecutorCore::loads() {
  std::vector<ExecutorLoad> loads;
  const Held listed(executorsLock);
  for (ExecutorCore* each = allExecutors.front(); each; each = each->listNext) {
    const Held held(each->lock_);
    if (each->phase_ != Phase::open && each->live_ == 0) continue;
    const Tenant* tenant = each->isTenant() ? each->share_.load() : nullptr;
    loads.push_back({each->name_, each->counts(),
                     tenant ? tenant->used() : std::chrono::nanoseconds(each->turnNanos_.load())});
  }
  return loads;
}

}  // namespace weft::detail
