#include "monitor.hpp"

#include "sched/src/process/runtime_hooks.hpp"
#include "scheduler.hpp"

namespace weft::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto tickLength = 1ms;
// A tick that is nearly due shares a timer's wake-up.
constexpr auto tickTolerance = 200us;

// The first quiet tick ends the slice. A fiber that ignores that for a whole tick is stuck.
constexpr unsigned quietTicksWhenStuck = 2;
constexpr std::uint64_t switchesWhenRapid = 100;
// Carriers that were this active are probably asleep for a moment only.
constexpr std::uint64_t switchesWorthTicking = 16;

// Time in which the whole process was stopped or throttled has no ticks, and makes no stall.
constexpr unsigned leastTicksOfStall = 50;
// By then the other carriers have taken all that they will.
constexpr unsigned leastTicksOfWaiting = 10;

// Asking the kernel whether a carrier is blocked takes a descriptor for a moment.
constexpr auto leastTimeBetweenAsking = 50ms;
// Without an answer, one that has had no CPU for this long is taken to be blocked.
constexpr auto longestStarvation = 1s;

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
      switches += observe(scheduler_.carrier(i), seen_[i], now);
      anyStuck = anyStuck || scheduler_.carrier(i).stuck();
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
std::uint64_t Monitor::observe(Carrier& carrier, Seen& seen, RealTime now) noexcept {
  constexpr auto hint = std::memory_order_relaxed;
  Carrier::Pulse& pulse = carrier.pulse();
  const bool awake = !carrier.simulating() && !scheduler_.idle().asleep(carrier.index());
  const std::uint64_t switches = pulse.switches.read() - seen.switches;
  const std::uint64_t slices = pulse.slices.read() - seen.slices;
  seen.switches += switches;
  seen.slices += slices;
  seen.quietTicks = awake && switches == 0 ? std::min(seen.quietTicks + 1, leastTicksOfStall) : 0;

  carrier.setTime(now);
  if (awake) pulse.maintenanceDue.store(true);
  if (awake && slices == 0) carrier.sliceExpired.store(true, hint);
  if (const std::uint8_t left = pulse.ticksOfKeeping.load(hint))
    pulse.ticksOfKeeping.store(left - 1, hint);
  pulse.rapid.store(switches >= switchesWhenRapid, hint);
  if (const bool stuck = seen.quietTicks >= quietTicksWhenStuck; stuck != carrier.stuck()) {
    pulse.stuckSince.store(now - quietTicksWhenStuck * tickLength);
    pulse.stuck.store(stuck, hint);
    carrier.io().setStuck(stuck);
    if (stuck) seen.cpuTimeWhenStuck = carrier.cpuTime();
    seen.ticksOfWaiting = 0;
    seen.stalled = seen.reported = false;
  }
  if (carrier.stuck() && !seen.stalled) watchForStall(carrier, seen, now);
  if (seen.stalled && !seen.reported) seen.reported = offerStallForReport(carrier.index());
  // A carrier that is no longer rapid has not offered its next fiber yet. A searcher may have left
  // that alone because of `rapid`, so this pairs with `prepareToSleep`.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (carrier.hasWorkToShare()) scheduler_.idle().notifyWorkAvailable(carrier.index());
  return switches;
}

void Monitor::watchForStall(Carrier& carrier, Seen& seen, RealTime now) noexcept {
  const bool othersWait =
      carrier.queue().size() != 0 || scheduler_.shares().hasWorkFor(carrier.index());
  seen.ticksOfWaiting = othersWait ? seen.ticksOfWaiting + 1 : 0;
  seen.stalled =
      seen.ticksOfWaiting >= leastTicksOfWaiting && seen.quietTicks == leastTicksOfStall &&
      now - carrier.pulse().stuckSince.load() > stallLength && carrier.runningFiber.load() &&
      !scheduler_.stopping() && isHeldByFiber(carrier, seen, now);
  if (seen.stalled) countStall();
}

// A carrier that mostly waits for a CPU is held up by the machine, and not by its fiber.
bool Monitor::isHeldByFiber(const Carrier& carrier, Seen& seen, RealTime now) noexcept {
  if (carrier.cpuTime() - seen.cpuTimeWhenStuck >= stallLength / 2) return true;
  if (now < seen.askedAt + leastTimeBetweenAsking) return false;
  seen.askedAt = now;
  return !carrier.wantsCpu().value_or(carrier.heldFor() < longestStarvation);
}

}  // namespace weft::detail
