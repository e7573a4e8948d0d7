#include <mutex>
#include <weft/runtime_stats.hpp>

#include "process_end.hpp"
#include "sched/src/errno_guard.hpp"
#include "sched/src/lifecycle.hpp"
#include "sched/src/runtime_hooks.hpp"
#include "sched/src/stack_overflow.hpp"
#include "settings.hpp"
#include "task_memory.hpp"

namespace weft {
namespace {

using namespace detail;

struct Runtime {
  explicit Runtime(const Settings& settings)
      : reactor(settings.scheduler.carriers, settings.io),
        scheduler(settings.scheduler, reactor.carrierIo()),
        admission(settings.admission) {}

  Reactor reactor;
  Scheduler scheduler;
  Admission admission;
};

constinit ShortLock startLock;
constinit RuntimeOptions configured;
constinit Runtime* runtime = nullptr;  // Never destroyed: its threads outlive main.

}  // namespace

// A failure leaves nothing behind, and the next use tries again.
void detail::startRuntime() {
  const ErrnoGuard keepErrno;
  const std::lock_guard held(startLock);
  if (runtime) return;

  auto made = std::make_unique<Runtime>(resolveSettings(configured));
  ThreadGroup threads;
  made->scheduler.addThreads(threads);
  made->reactor.addThreads(threads);

  runtime = made.release();
  installOverflowHandler();
  installProcessEndHandlers();
  runtime->scheduler.publish();
  threads.release();
}

Admission& Admission::instance() noexcept { return runtime->admission; }

void detail::warmUpCarrier() noexcept { task_memory::prepareThread(); }

void configure(const RuntimeOptions& options) {
  lifecycle::refuseInForkedChild();
  validate(options);
  const std::lock_guard held(startLock);
  if (runtime) {
    throw std::logic_error("weft: configure must come before the first use of the runtime");
  }
  configured = options;
}

RuntimeStats runtimeStats() {
  Scheduler& scheduler = Scheduler::instance();
  const Reactor& reactor = runtime->reactor;
  RuntimeStats stats{.carriers = scheduler.carrierCount(),
                     .ioMode = reactor.whyEpoll().empty() ? IoMode::uring : IoMode::epoll,
                     .whyEpoll = reactor.whyEpoll(),
                     .guardScheme = scheduler.stacks().guards().usesMarkers()
                                        ? GuardScheme::markers
                                        : GuardScheme::mprotect,
                     .blockingThreads = scheduler.blockingPool().threadCount() +
                                        scheduler.longWaits().threadCount(),
                     .unblockerWakeups = reactor.unblocker().wakeups()};
  for (std::size_t i = 0; i < stats.carriers; ++i) {
    const Carrier::Counters& counters = scheduler.carrier(i).counters();
    stats.steals += counters.steals.read();
    stats.migrations += counters.migrations.read();
    stats.refusedMigrations += counters.refusedMigrations.read();
    stats.ringBatches += reactor.pollers()[i]->batch().batches();
    stats.batchedCalls += reactor.pollers()[i]->batch().batchedCalls();
  }
  return stats;
}

}  // namespace weft
