#include "poller_affinity.hpp"

#include "poller.hpp"
#include "sched/src/scheduler/core.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {
namespace {

constexpr std::uint8_t minWaitsToGather = 16;
// At longer intervals, waking an OS thread is a small part of a round trip.
constexpr std::chrono::microseconds maxIntervalToGather{150};

}  // namespace

Poller* PollerAffinity::noteWait(const Poller& present, std::uint8_t waitsToFollow) noexcept {
  Fiber* fiber = Fiber::current();
  if (!fiber) return nullptr;
  const CriticalSection onOneCarrier;
  Core& core = Core::of(*fiber);
  if (Poller& callers = Poller::of(core); &callers != &present) {
    if (++waitsElsewhere_ < waitsToFollow) return nullptr;
    *this = {};
    return &callers;
  }
  waitsElsewhere_ = 0;

  const IdleCarriers& idle = core.scheduler().idle();
  const std::size_t first = idle.firstOf(idle.groupOf(core.index()));
  if (core.index() == first || core.isSpare() || fiber->flags().pinned() ||
      (!idle.allOthersIdle(core.index()) && core.scheduler().anyAwakeOnAnotherCpu(core))) {
    loneWaits_ = 0;
    return nullptr;
  }
  return noteLoneWait() ? &Poller::of(core.scheduler().core(first)) : nullptr;
}

// Returns whether the wait completes a quick series.
bool PollerAffinity::noteLoneWait() noexcept {
  auto now = [] {
    return std::chrono::duration_cast<Microseconds>(RealClock::now().time_since_epoch());
  };
  if (loneWaits_ == 0) firstLoneWait_ = now();
  if (++loneWaits_ < minWaitsToGather) return false;
  loneWaits_ = 0;
  return now() - firstLoneWait_ < minWaitsToGather * maxIntervalToGather;
}

}  // namespace weft::detail
