#include <weft/trace.hpp>

#include "runtime/src/task/reclaim_guard.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft {
namespace {

using namespace detail;

static_assert(sizeof(TracedRun) == 64);

constinit std::atomic<bool> traceIsOn{false};

std::vector<TracedRun> stopTracing(Carrier& carrier) noexcept {
  carrier.allowQuickSwitches();
  return carrier.turns().stopTrace();
}

TraceEvent::End endOf(const TracedRun& turn) noexcept {
  if (turn.end == RealTime::max()) return TraceEvent::End::notYet;
  switch (turn.departure) {
    case SuspendReason::park:
    case SuspendReason::hibernate:
      return TraceEvent::End::parked;
    case SuspendReason::yield:
      return TraceEvent::End::yielded;
    case SuspendReason::errand:
      return TraceEvent::End::interrupted;
    case SuspendReason::end:
      break;
  }
  return TraceEvent::End::ended;
}

}  // namespace

Trace::Trace(std::size_t bytes) {
  Scheduler& scheduler = Scheduler::instance();
  const std::size_t turnsEach = bytes / scheduler.carrierCount() / sizeof(TracedRun);
  if (turnsEach == 0) throw std::invalid_argument("weft: a Trace needs 64 bytes for each carrier");
  std::vector<std::vector<TracedRun>> rooms(scheduler.carrierCount());
  for (auto& room : rooms) room.resize(turnsEach);
  if (traceIsOn.exchange(true)) throw std::logic_error("weft: another Trace is recording");
  const ReclaimGuard reclaimGuard;
  for (std::size_t i = 0; i < rooms.size(); ++i) {
    Carrier& carrier = scheduler.carrier(i);
    carrier.forbidQuickSwitches();
    carrier.turns().startTrace(std::move(rooms[i]), carrier);
  }
}

Trace::~Trace() {
  Scheduler* scheduler = Scheduler::ifStarted();
  if (!recording_ || !scheduler) return;
  for (std::size_t i = 0; i < scheduler->carrierCount(); ++i) stopTracing(scheduler->carrier(i));
  traceIsOn.store(false);
}

std::vector<TraceEvent> Trace::stop() {
  Scheduler& scheduler = Scheduler::instance();
  std::vector<std::vector<TracedRun>> logs(recording_ ? scheduler.carrierCount() : 0);
  for (std::size_t i = 0; i < logs.size(); ++i) logs[i] = stopTracing(scheduler.carrier(i));
  if (std::exchange(recording_, false)) traceIsOn.store(false);

  const RealTime now = RealClock::now();
  std::vector<TraceEvent> turns;
  for (std::size_t i = 0; i < logs.size(); ++i) {
    for (const TracedRun& turn : logs[i]) {
      const TraceEvent::End end = endOf(turn);
      turns.push_back({i, turn.fiber, std::string(turn.name.data(), turn.nameSize), turn.begin,
                       std::min(turn.end, now) - turn.begin, end,
                       end == TraceEvent::End::parked ? toString(turn.reason) : ""});
    }
  }
  return turns;
}

}  // namespace weft
