#include "static_executors.hpp"

#include <dlfcn.h>

#include <list>
#include <utility>

#include "executor_core.hpp"

namespace weft::detail {
namespace {

struct StaticExecutor {
  const void* handle;
  std::weak_ptr<ExecutorCore> core;
};

constinit AdaptiveLock staticsLock;

// Never destroyed, since it is used while statics are.
std::list<StaticExecutor>& staticExecutors() {
  static auto* const list = new std::list<StaticExecutor>;
  return *list;
}

std::uint64_t endedTasks(const std::list<StaticExecutor>& executors) noexcept {
  std::uint64_t count = 0;
  for (const StaticExecutor& each : executors) {
    const auto core = each.core.lock();
    const ExecutorStats stats = core ? core->stats() : ExecutorStats();
    count += stats.completed + stats.failed + stats.cancelled;
  }
  return count;
}

}  // namespace

void noteIfStatic(const void* handle, const std::shared_ptr<ExecutorCore>& core) noexcept try {
  dl_find_object module;
  if (!core || _dl_find_object(const_cast<void*>(handle), &module) != 0) return;
  std::list<StaticExecutor>& all = staticExecutors();
  std::list<StaticExecutor> fresh{{handle, core}};  // Allocated and freed without the lock.
  const LockGuard held(staticsLock);
  for (StaticExecutor& known : all) {
    if (known.handle == handle) return std::swap(known, fresh.front());
  }
  all.splice(all.begin(), fresh);  // Newest first, as they are destroyed.
} catch (const std::bad_alloc&) {  // Its destructor still gives the grace.
}

void drainStaticExecutors() noexcept try {
  std::list<StaticExecutor>& registered = staticExecutors();
  std::list<StaticExecutor> all;
  {
    const LockGuard held(staticsLock);
    all.swap(registered);
  }
  const RealTime limit = RealClock::now() + ExecutorCore::graceAtExit;
  // A task may hand work to an executor that has had its turn, so this goes on until none ends.
  std::uint64_t endedBefore = 0;
  do {
    endedBefore = endedTasks(all);
    for (const StaticExecutor& each : all) {
      if (const auto core = each.core.lock())
        core->drainAtExit(limit, ExecutorCore::IdleTasks::stay);
    }
  } while (endedTasks(all) != endedBefore && RealClock::now() < limit);
} catch (const std::bad_alloc&) {  // There was no list, and so no executor in it.
}

}  // namespace weft::detail
