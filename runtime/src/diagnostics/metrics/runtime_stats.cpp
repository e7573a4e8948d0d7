#include <weft/runtime_stats.hpp>

#include "runtime/src/diagnostics/dump/stall_report.hpp"
#include "runtime/src/executor/executor_core.hpp"
#include "runtime/src/process/runtime.hpp"
#include "runtime/src/task/reclaim_guard.hpp"
#include "sched/src/blocking/blocking_pool.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft {
namespace {

using namespace detail;

CarrierLoad loadOf(CoreShared& core) noexcept {
  CarrierLoad load{.osThread = core.carrier().osThread(),
                   .queued = core.queue().size() + core.scheduler().shares().affineTo(core.index()),
                   .heldFor = core.heldFor()};
  load.cpu = core.carrier().cpuTime();
  return load;
}

void addCarriers(Scheduler& scheduler, RuntimeStats& stats) {
  stats.carriers = scheduler.carrierCount();
  stats.spareCarriers = scheduler.spares().active();
  stats.spareCarriersStarted = scheduler.spares().threadsStarted();
  stats.threadsPastQuota = scheduler.shares().runaways();
  const std::size_t cores = scheduler.coresMade();
  std::uint64_t ended = 0;
  for (std::size_t i = 0; i < cores; ++i) ended += scheduler.core(i).counters().ends.read();
  stats.threadsStarted = scheduler.startsFromOutside();
  stats.refusedMigrations = scheduler.refusedMigrations();
  stats.threadsRunnable = scheduler.shares().movable() + scheduler.shares().queuedRunaways();
  for (std::size_t i = 0; i < cores; ++i) {
    CoreShared& core = scheduler.core(i);
    const CarrierLoad load = loadOf(core);
    if (!core.isSpare()) stats.carrierLoads.push_back(load);
    stats.threadsRunnable += load.queued;
    stats.threadsRunning += core.peekRunning() ? 1 : 0;
    if (core.stuck()) {
      const ReclaimGuard reclaimGuard;
      core.runLog().settle(core);
    }
    core.runLog().delays().addTo(stats.schedulingDelay);
    const CoreShared::Counters& counters = core.counters();
    stats.threadsStarted += counters.starts.read();
    stats.preemptions += counters.preemptions.read();
    stats.steals += counters.steals.read();
    stats.migrations += counters.migrations.read();
  }
  const std::uint64_t notWaiting = ended + stats.threadsRunning + stats.threadsRunnable;
  stats.threadsWaiting = stats.threadsStarted - std::min(stats.threadsStarted, notWaiting);
}

void addIo(const Reactor& reactor, RuntimeStats& stats) {
  stats.whyEpoll = reactor.whyEpoll();
  stats.ioMode = stats.whyEpoll.empty() ? IoMode::uring : IoMode::epoll;
  stats.unblockerWakeups = reactor.unblocker().wakeups();
}

}  // namespace

RuntimeStats runtimeStats() {
  Scheduler& scheduler = Scheduler::instance();
  RuntimeStats stats;
  addCarriers(scheduler, stats);
  addIo(startedReactor(), stats);
  for (BlockingPool* pool : BlockingPools::instance().all()) {
    stats.blockingThreads += pool->threadCount();
    stats.blockingCallsQueued += pool->queuedCount();
  }
  StackPool& stacks = scheduler.stacks();
  stats.guardScheme = stacks.guards().usesMarkers() ? GuardScheme::markers : GuardScheme::mprotect;
  stats.stackBytesReserved = stacks.reservedBytes();
  stats.stackBytesResident = stacks.residentBytes();
  stats.threadsHibernating = scheduler.hibernation().hibernating();
  stats.stackTrims = scheduler.hibernation().trims();
  stats.timerLateness = scheduler.delay().lateness();
  stats.stalls = stallCount();
  for (NameLoad& load : ExecutorCore::loads()) {
    if (load.inUse) stats.executors.push_back(std::move(load.all));
  }
  return stats;
}

}  // namespace weft
