#include <weft/trace.hpp>

#include "runtime/src/task/reclaim_guard.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft {
namespace {

using namespace detail;

static_assert(sizeof(TracedRun) == 64);

constinit std::atomic<bool> traceIsOn{false};

std::vector<TracedRun> stopTracing(CoreShared& core) noexcept {
  core.enableFastPath();
  return core.runLog().stopTrace();
}

TraceEvent::End endOf(const TracedRun& run) noexcept {
  if (run.end == RealTime::max()) return TraceEvent::End::notYet;
  switch (run.ending) {
    case SuspendReason::park:
    case SuspendReason::hibernate:
      return TraceEvent::End::parked;
    case SuspendReason::yield:
      return TraceEvent::End::yielded;
    case SuspendReason::preempt:
      return TraceEvent::End::preempted;
    case SuspendReason::systemStack:
      return TraceEvent::End::interrupted;
    case SuspendReason::end:
      break;
  }
  return TraceEvent::End::ended;
}

}  // namespace

Trace::Trace(std::size_t bytes) {
  Scheduler& scheduler = Scheduler::instance();
  const std::size_t runsEach = bytes / scheduler.carrierCount() / sizeof(TracedRun);
  if (runsEach == 0) throw std::invalid_argument("weft: a Trace needs 64 bytes for each carrier");
  std::vector<std::vector<TracedRun>> buffers(scheduler.carrierCount());
  for (auto& buffer : buffers) buffer.resize(runsEach);
  if (traceIsOn.exchange(true)) throw std::logic_error("weft: another Trace is recording");
  const ReclaimGuard reclaimGuard;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    CoreShared& core = scheduler.core(i);
    core.disableFastPath();
    core.runLog().startTrace(std::move(buffers[i]), core);
  }
}

Trace::~Trace() {
  Scheduler* scheduler = Scheduler::ifStarted();
  if (!recording_ || !scheduler) return;
  for (std::size_t i = 0; i < scheduler->carrierCount(); ++i) stopTracing(scheduler->core(i));
  traceIsOn.store(false);
}

std::vector<TraceEvent> Trace::stop() {
  Scheduler& scheduler = Scheduler::instance();
  std::vector<std::vector<TracedRun>> logs(recording_ ? scheduler.carrierCount() : 0);
  for (std::size_t i = 0; i < logs.size(); ++i) logs[i] = stopTracing(scheduler.core(i));
  if (std::exchange(recording_, false)) traceIsOn.store(false);

  const RealTime now = RealClock::now();
  std::vector<TraceEvent> runs;
  for (std::size_t i = 0; i < logs.size(); ++i) {
    for (const TracedRun& run : logs[i]) {
      const TraceEvent::End end = endOf(run);
      runs.push_back({i, run.fiber, std::string(run.name.data(), run.nameSize), run.begin,
                      std::min(run.end, now) - run.begin, end,
                      end == TraceEvent::End::parked ? toString(run.reason) : ""});
    }
  }
  return runs;
}

}  // namespace weft
