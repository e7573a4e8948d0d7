#include "monitor.hpp"

#include "scheduler.hpp"

namespace weft::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto tickLength = 1ms;
// A tick that is nearly due shares a timer's wake-up.
constexpr auto tickTolerance = 200us;

// The first quiet tick ends the slice. A fiber that ignores that for a whole tick is stuck.
constexpr unsigned quietTicksWhenStuck = 2;
constexpr std::uint64_t minHighSwitchRate = 100;
// Carriers that were this active are probably asleep for a moment only.
constexpr std::uint64_t switchesWorthTicking = 16;

// Time in which the whole process was stopped or throttled has no ticks, and makes no stall.
constexpr unsigned minTicksOfStall = 50;
// By then the other carriers have taken all that they will.
constexpr unsigned minTicksOfWaiting = 10;

// Asking the kernel whether a carrier is blocked takes a descriptor for a moment.
constexpr auto minTimeBetweenAsking = 50ms;
// Without an answer, a carrier that has had no CPU for this long is taken to be blocked.
constexpr auto maxStarvation = 1s;

}  // namespace

void Monitor::ensureRunning() noexcept {
  if (!running_.load()) scheduler_.delay().wake();
}

bool Monitor::allAsleep() const noexcept {
  for (std::size_t i = 0; i < seen_.size(); ++i) {
    if (!scheduler_.idle().asleep(i)) return false;
  }
  return true;
}

RealTime Monitor::runIfDue(RealTime now) noexcept {
  if (running_.load()) {
    if (now < nextTick_ - tickTolerance) return nextTick_;
    scheduler_.shares().tick();
    std::uint64_t switches = 0;
    bool anyStuck = false;  // If it has just fallen asleep, the next tick clears that.
    for (std::size_t i = 0; i < seen_.size(); ++i) {
      switches += observe(scheduler_.core(i), seen_[i], now);
      anyStuck = anyStuck || scheduler_.core(i).stuck();
    }

    if (switches < switchesWorthTicking && !anyStuck && allAsleep()) running_.store(false);
  }
  if (!running_.load()) {
    if (allAsleep()) return RealTime::max();
    running_.store(true);
  }
  nextTick_ = now + tickLength;
  return nextTick_;
}

// Returns the carrier's switches since the last tick.
std::uint64_t Monitor::observe(CoreShared& core, Seen& seen, RealTime now) noexcept {
  constexpr auto hint = std::memory_order_relaxed;
  CoreShared::Activity& activity = core.activity();
  const bool awake = !scheduler_.policyOf(core) && !scheduler_.idle().asleep(core.index());
  const std::uint64_t switches = activity.switches.read() - seen.switches;
  const std::uint64_t slices = activity.slices.read() - seen.slices;
  seen.switches += switches;
  seen.slices += slices;
  seen.quietTicks = awake && switches == 0 ? std::min(seen.quietTicks + 1, minTicksOfStall) : 0;

  core.setTime(now);
  if (awake) activity.maintenanceDue.store(true);
  if (awake && slices == 0) core.sliceExpired.store(true, hint);
  if (const std::uint8_t left = activity.stealBackOff.load(hint))
    activity.stealBackOff.store(left - 1, hint);
  activity.highSwitchRate.store(switches >= minHighSwitchRate, hint);
  if (const bool stuck = seen.quietTicks >= quietTicksWhenStuck; stuck != core.stuck()) {
    activity.stuckSince.store(now - quietTicksWhenStuck * tickLength);
    activity.stuck.store(stuck, hint);
    core.io().setStuck(stuck);
    if (stuck) seen.cpuTimeWhenStuck = core.carrier().cpuTime();
    seen.ticksOfWaiting = 0;
    seen.stalled = seen.reported = false;
  }
  if (core.stuck() && !seen.stalled) watchForStall(core, seen, now);
  if (seen.stalled && !seen.reported)
    seen.reported = scheduler_.observer().tryReportStall(core.index());
  // A carrier whose switch rate has dropped has not offered its next fiber yet. A searcher may have
  // left that alone because of `highSwitchRate`, so this pairs with `prepareToSleep`.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (core.hasWorkToShare()) scheduler_.idle().notifyWorkAvailable(core.index());
  return switches;
}

void Monitor::watchForStall(CoreShared& core, Seen& seen, RealTime now) noexcept {
  const bool othersWait = core.queue().size() != 0 || scheduler_.shares().hasWorkFor(core.index());
  seen.ticksOfWaiting = othersWait ? seen.ticksOfWaiting + 1 : 0;
  seen.stalled = seen.ticksOfWaiting >= minTicksOfWaiting && seen.quietTicks == minTicksOfStall &&
                 now - core.activity().stuckSince.load() > stallLength &&
                 core.runningFiber.load() && !scheduler_.stopping() &&
                 isHeldByFiber(core, seen, now);
  if (seen.stalled) scheduler_.observer().stallBegan();
}

// A carrier that mostly waits for a CPU is held up by the machine, and not by its fiber.
bool Monitor::isHeldByFiber(const CoreShared& core, Seen& seen, RealTime now) noexcept {
  if (core.carrier().cpuTime() - seen.cpuTimeWhenStuck >= stallLength / 2) return true;
  if (now < seen.askedAt + minTimeBetweenAsking) return false;
  seen.askedAt = now;
  return !core.carrier().wantsCpu().value_or(core.heldFor() < maxStarvation);
}

}  // namespace weft::detail
