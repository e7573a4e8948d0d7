#include "runtime.hpp"

#include <mutex>

#include "exit_pause.hpp"
#include "heap_trimmer.hpp"
#include "process_end.hpp"
#include "runtime/src/diagnostics/dump/debugger_layout.hpp"
#include "runtime/src/diagnostics/dump/stall_report.hpp"
#include "runtime/src/pool/pool_core.hpp"
#include "runtime/src/task/task_memory.hpp"
#include "sched/src/base/errno_guard.hpp"
#include "sched/src/blocking/blocking_pool.hpp"
#include "sched/src/glibc/loader_lock.hpp"
#include "sched/src/process/lifecycle.hpp"
#include "sched/src/process/runtime_hooks.hpp"
#include "sched/src/scheduler/stack_overflow.hpp"
#include "settings.hpp"
#include "stack_trimmer.hpp"

namespace weft {
namespace {

using namespace detail;

// The composition root: it owns the parts, and passes the scheduler's events on to the diagnostics.
struct Runtime final : SchedulerObserver {
  explicit Runtime(const Settings& settings)
      : reactor(settings.scheduler.carriers, settings.io),
        scheduler(settings.scheduler, reactor.carrierIo(), *this),
        pools(settings.maxBlockingThreads) {
    Admission::instance().setLimits(settings.admission);
  }

  void carrierStarted() noexcept override { task_memory::prepareCarrier(); }
  void carrierEnding() noexcept override { task_memory::releaseCarrier(); }
  void stallBegan() noexcept override { countStall(); }
  bool tryReportStall(std::size_t carrier) noexcept override {
    return offerStallForReport(carrier);
  }

  glibc::ThreadImage threadImage;
  Reactor reactor;
  Scheduler scheduler;
  BlockingPools pools;
  TestClockDriver testClock{scheduler, pools};
  StackTrimmer trimmer{scheduler};
  HeapTrimmer heapTrimmer{scheduler, reactor.unblocker()};
  ExitPause exitPause{scheduler, pools.calls};
};

constinit AdaptiveLock startLock;
constinit RuntimeOptions configured;
constinit Runtime* runtime = nullptr;  // Never destroyed: its threads outlive main.

}  // namespace

// A failure leaves nothing behind, and the next use tries again.
void detail::startRuntime() {
  const ErrnoGuard keepErrno;
  std::unique_lock held(startLock);
  if (runtime) return;

  prepareExitNotice();
  auto made = std::make_unique<Runtime>(resolveSettings(configured));
  LoaderLock::prepare();
  ThreadGroup threads;
  made->scheduler.addThreads(threads);
  made->reactor.addThreads(threads);

  DebuggerLayout::publish(made->scheduler);
  runtime = made.release();
  installOverflowHandler();
  installPreemptionHandler();
  installProcessEndHandlers();
  runtime->pools.publish();
  runtime->scheduler.publish();
  threads.release();
  held.unlock();
  PoolCore::openDormantPools();
}

void detail::beginWaitInExit(bool needsFibers) noexcept {
  runtime->exitPause.beginWait(needsFibers);
}

void detail::endWaitInExit() noexcept { runtime->exitPause.endWait(); }

const Reactor& detail::startedReactor() noexcept { return runtime->reactor; }

TestClockDriver& detail::testClockDriver() noexcept { return runtime->testClock; }

void configure(const RuntimeOptions& options) {
  lifecycle::refuseInForkedChild();
  validate(options);
  std::unique_lock held(startLock);
  if (runtime) {
    held.unlock();  // The message is allocated.
    throw std::logic_error("weft: configure must come before the first use of the runtime");
  }
  merge(configured, options);
}

}  // namespace weft
