#include "monitor.hpp"

#include "sched/src/process/lifecycle.hpp"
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
// For a carrier that ran out of work during the tick.
constexpr std::uint64_t minHighSwitchRateWithSleep = 16;
// Carriers that were this active are probably asleep for a moment only.
constexpr std::uint64_t switchesWorthTicking = 16;

// Time in which the whole process was stopped or throttled has no ticks, and makes no stall.
constexpr unsigned minTicksOfStall = 50;
// By then the other carriers have taken all that they will.
constexpr unsigned minTicksOfWaiting = 10;

// A carrier that is blocked inside the runtime most likely waits for another that has lost its CPU,
// and more threads would only add to the crowd. Where /proc cannot tell, any carrier may be so.
constexpr auto minBlockedInDoubt = 50ms;
// How much CPU time a fiber gets while others wait, before a spare carrier is started for them.
constexpr auto maxRunWithoutPreemption = 10ms;
constexpr auto maxRunDecliningPreemption = 100ms;

// Asking the kernel whether a carrier is blocked takes a descriptor for a moment.
constexpr auto minTimeBetweenAsking = 50ms;
// Without an answer, a carrier that has had no CPU for this long is taken to be blocked.
constexpr auto maxStarvation = 1s;

}  // namespace

void Monitor::ensureRunning() noexcept {
  if (!running_.load()) scheduler_.delay().wake();
}

// A blocked carrier needs no watching while another sleeps: whatever it queues when it goes on
// wakes that one or the monitor, and its own next switch starts the ticks again. But it must have
// been marked as stuck, or nobody would poll its I/O. And only ticks charge a tenant for its time.
bool Monitor::nothingRuns() const noexcept {
  if (scheduler_.shares().anyRunning()) return false;
  bool anyAsleep = false;
  for (std::size_t i = 0; i < scheduler_.coresInUse(); ++i) {
    CoreShared& core = scheduler_.core(i);
    if (!scheduler_.spares().inService(core)) continue;
    if (scheduler_.idle().asleep(i)) {
      if (core.activity().held.load() || core.stuck()) return false;  // A tick has to clear that.
      anyAsleep = true;
    } else if (!seen_[i].run.blocked || !core.stuck() ||
               core.activity().switches.read() != seen_[i].switches ||
               !core.activity().maintenanceDue.load() || scheduler_.othersWaitFor(core)) {
      return false;
    }
  }
  return anyAsleep;
}

RealTime Monitor::runIfDue(RealTime now) noexcept {
  if (running_.load()) {
    if (now < nextTick_ - tickTolerance) return nextTick_;
    if (!tick(now) && nothingRuns()) running_.store(false);
  }
  if (!running_.load()) {
    if (nothingRuns()) return RealTime::max();
    running_.store(true);
  }
  nextTick_ = now + tickLength;
  return nextTick_;
}

// Returns whether there should be another, even if nothing runs at this moment.
bool Monitor::tick(RealTime now) noexcept {
  scheduler_.shares().tick(now);
  const std::size_t cores = scheduler_.coresInUse();
  std::uint64_t switches = 0;
  bool movableWork = scheduler_.shares().hasMovable() || scheduler_.shares().runawayIsDue();
  bool stuckWithWork = false;
  for (std::size_t i = 0; i < cores; ++i) {
    CoreShared& core = scheduler_.core(i);
    switches += observe(core, seen_[i], now);
    movableWork = movableWork || core.hasWorkToShare();
    stuckWithWork = stuckWithWork || (core.stuck() && core.hasWorkToShare());
  }
  if (stuckWithWork != anyStuckWithWork()) anyStuckWithWork_.store(stuckWithWork);
  if (scheduler_.shares().hasRunaways()) scheduler_.idle().notifyWorkAvailable(0);

  const bool workWaits = movableWork && !scheduler_.idle().anyIdle();
  std::size_t held = 0;

  for (std::size_t i = 0; i < cores; ++i) {
    CoreShared& core = scheduler_.core(i);
    Run& run = seen_[i].run;
    if (run.quietTicks != 0) preemptIfOthersWait(core, seen_[i], workWaits);
    if (workWaits && run.quietTicks != 0 && !run.cpuTimeWhenWanted)
      run.cpuTimeWhenWanted = core.carrier().cpuTime();
    const bool isHeldNow = isHeld(core, run, now);
    core.activity().held.store(isHeldNow, std::memory_order_relaxed);
    held += isHeldNow || isStuckStarting(core, seen_[i]) ? 1 : 0;
  }
  SpareCarriers& spares = scheduler_.spares();
  spares.adjust(held, workWaits);
  if (scheduler_.coresInUse() == 1) scheduler_.core(0).excludeThieves();
  return switches >= switchesWorthTicking;
}

// Returns the carrier's switches since the last tick.
std::uint64_t Monitor::observe(CoreShared& core, Seen& seen, RealTime now) noexcept {
  constexpr auto hint = std::memory_order_relaxed;
  CoreShared::Activity& activity = core.activity();
  const bool awake = !scheduler_.policyOf(core) && !scheduler_.idle().asleep(core.index()) &&
                     scheduler_.spares().inService(core) && core.carrier().osThread() != 0 &&
                     !core.stopped();
  const std::uint64_t switches = activity.switches.read() - seen.switches;
  const std::uint64_t slices = activity.slices.read() - seen.slices;
  seen.switches += switches;
  seen.slices += slices;
  Run& run = seen.run;
  if (awake && switches == 0) {
    run.quietTicks = std::min(run.quietTicks + 1, minTicksOfStall);
  } else {
    run = {};
  }

  core.setTime(now);
  if (awake) activity.maintenanceDue.store(true);
  if (awake && slices == 0) core.sliceExpired.store(true, hint);
  if (const std::uint8_t left = activity.stealBackOff.load(hint))
    activity.stealBackOff.store(left - 1, hint);
  const bool slept = activity.sleeps.read() != seen.sleeps;
  seen.sleeps = activity.sleeps.read();
  activity.highSwitchRate.store(
      switches >= (slept ? minHighSwitchRateWithSleep : minHighSwitchRate), hint);
  if (const bool stuck = run.quietTicks >= quietTicksWhenStuck; stuck != core.stuck()) {
    activity.stuckSince.store(now - quietTicksWhenStuck * tickLength);
    activity.stuck.store(stuck, hint);
    core.io().setStuck(stuck);
    if (stuck) run.cpuTimeWhenStuck = core.carrier().cpuTime();
  }
  if (core.stuck() && !run.stalled) watchForStall(core, seen, now);
  if (run.stalled && !run.reported)
    run.reported = scheduler_.observer().tryReportStall(core.index());
  // A carrier whose switch rate has dropped has not offered its next fiber yet. A searcher may have
  // left that alone because of `highSwitchRate`, so this pairs with `prepareToSleep`.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (core.hasWorkToShare()) scheduler_.idle().notifyWorkAvailable(core.index());
  return switches;
}

// Work that waits on another carrier counts too, or a fiber that is alone on its own would keep it.
void Monitor::preemptIfOthersWait(CoreShared& core, const Seen& seen,
                                  bool movableWorkWaits) noexcept {
  if (movableWorkWaits || scheduler_.stopping() || core.queue().hasAffineFibers() ||
      scheduler_.shares().wantsBack(core.index())) {
    core.carrier().preemptionTimer().request(seen.switches);
  }
}

// While spares are active, more blocked carriers are likely, and one quiet tick is enough to ask.
bool Monitor::isHeld(const CoreShared& core, Run& run, RealTime now) noexcept {
  if (core.abandoned()) return true;
  if (run.quietTicks < (scheduler_.spares().active() == 0 ? quietTicksWhenStuck : 1)) return false;
  const std::chrono::nanoseconds cpuTime = core.carrier().cpuTime();
  const bool preempts = core.carrier().preemptionTimer().exists();
  const bool computes =
      run.cpuTimeWhenWanted && cpuTime - *run.cpuTimeWhenWanted >=
                                   (preempts ? maxRunDecliningPreemption : maxRunWithoutPreemption);

  const bool unchanged = run.cpuTimeAtLastLook == cpuTime;
  const bool onCpu =
      run.cpuTimeAtLastLook && 2 * (cpuTime - *run.cpuTimeAtLastLook) > now - run.lastLook;
  run.cpuTimeAtLastLook = cpuTime;
  run.lastLook = now;
  if (onCpu) {
    run.blocked = false;
  } else if (!run.blocked || !unchanged) {
    const bool longEnough = core.heldFor() >= minBlockedInDoubt;
    const bool inRuntime =
        !core.runningFiber.load() || core.waitsForLock.load(std::memory_order_relaxed);
    run.blocked = (longEnough || !inRuntime) &&
                  !core.carrier().wantsCpu().value_or(!longEnough || !unchanged);
  }
  return run.blocked || computes;
}

// A new OS thread allocates, and so can block behind whatever has blocked the others.
bool Monitor::isStuckStarting(const CoreShared& core, Seen& seen) const noexcept {
  const bool starting =
      core.isSpare() && scheduler_.spares().inService(core) && core.carrier().osThread() == 0;
  seen.ticksStarting = starting ? std::min(seen.ticksStarting + 1, minTicksOfStall) : 0;
  return seen.ticksStarting == minTicksOfStall;
}

void Monitor::watchForStall(CoreShared& core, Seen& seen, RealTime now) noexcept {
  Run& run = seen.run;
  // Fibers that could move wait only until a spare carrier comes, if one can.
  const bool movableWait = scheduler_.othersWaitFor(core) && scheduler_.spares().exhausted();
  const bool othersWait = movableWait || core.queue().hasAffineFibers() ||
                          scheduler_.shares().affineTo(core.index()) != 0;
  run.ticksOfWaiting = othersWait ? run.ticksOfWaiting + 1 : 0;
  run.stalled = run.ticksOfWaiting >= minTicksOfWaiting && run.quietTicks == minTicksOfStall &&
                now - core.activity().stuckSince.load() > stallLength && core.runningFiber.load() &&
                !lifecycle::exiting() && isHeldByFiber(core, seen, now);
  if (run.stalled) scheduler_.observer().stallBegan();
}

// A carrier that mostly waits for a CPU is held up by the machine, and not by its fiber.
bool Monitor::isHeldByFiber(const CoreShared& core, Seen& seen, RealTime now) noexcept {
  if (core.carrier().cpuTime() - seen.run.cpuTimeWhenStuck >= stallLength / 2) return true;
  if (now < seen.askedAt + minTimeBetweenAsking) return false;
  seen.askedAt = now;
  return !core.carrier().wantsCpu().value_or(core.heldFor() < maxStarvation);
}

}  // namespace weft::detail
