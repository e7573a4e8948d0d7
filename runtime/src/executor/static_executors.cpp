#include "static_executors.hpp"

#include <dlfcn.h>

#include <list>
#include <map>
#include <utility>

#include "executor_core.hpp"

namespace weft::detail {
namespace {

struct StaticExecutors {
  using Cores = std::list<std::weak_ptr<ExecutorCore>>;
  using Index = std::map<const void*, Cores::iterator>;

  Cores newestFirst;  // As they are destroyed.
  Index byHandle;
};

constinit AdaptiveLock staticsLock;

// Never destroyed, since it is used while statics are.
StaticExecutors& staticExecutors() {
  static auto* const all = new StaticExecutors;
  return *all;
}

std::uint64_t endedTasks(const StaticExecutors& executors) noexcept {
  std::uint64_t count = 0;
  for (const auto& each : executors.newestFirst) {
    const auto core = each.lock();
    const ExecutorStats stats = core ? core->stats() : ExecutorStats();
    count += stats.completed + stats.failed + stats.cancelled;
  }
  return count;
}

}  // namespace

void noteIfStatic(const void* handle, const std::shared_ptr<ExecutorCore>& core) noexcept try {
  dl_find_object module;
  if (!core || _dl_find_object(const_cast<void*>(handle), &module) != 0) return;
  StaticExecutors& all = staticExecutors();
  StaticExecutors fresh{{core}, {}};  // Allocated and freed without the lock.
  fresh.byHandle.emplace(handle, fresh.newestFirst.begin());
  const LockGuard held(staticsLock);
  if (const auto known = all.byHandle.find(handle); known != all.byHandle.end())
    return known->second->swap(fresh.newestFirst.front());
  all.byHandle.merge(fresh.byHandle);
  all.newestFirst.splice(all.newestFirst.begin(), fresh.newestFirst);
} catch (const std::bad_alloc&) {  // Its destructor still gives the grace.
}

void drainStaticExecutors() noexcept try {
  StaticExecutors& registered = staticExecutors();
  StaticExecutors all;
  {
    const LockGuard held(staticsLock);
    std::swap(all, registered);
  }
  const RealTime limit = RealClock::now() + ExecutorCore::graceAtExit;
  // A task may hand work to an executor that has had its turn, so this goes on until none ends.
  std::uint64_t endedBefore = 0;
  do {
    endedBefore = endedTasks(all);
    for (const auto& each : all.newestFirst) {
      if (const auto core = each.lock()) core->drainAtExit(limit, ExecutorCore::IdleTasks::stay);
    }
  } while (endedTasks(all) != endedBefore && RealClock::now() < limit);
} catch (const std::bad_alloc&) {  // There was no list, and so no executor in it.
}

}  // namespace weft::detail
