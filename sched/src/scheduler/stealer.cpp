#include "stealer.hpp"

#include <sched.h>

#include <bit>

#include "scheduler.hpp"

namespace weft::detail {
namespace {

using namespace std::chrono_literals;

// Looking more often would steal one fiber at a time and keep taking the victim's cache lines away.
constexpr auto searchInterval = 4us;
constexpr int searchRounds = 8;

// A fiber that keeps its thief busy for less than this would have been over sooner on the victim,
// where its memory is in the cache.
constexpr auto minRunWorthStealing = 700ns;
constexpr std::size_t minBatchToJudge = 8;
constexpr std::uint8_t backOffTicks = 8;

void spinFor(std::chrono::nanoseconds length) noexcept {
  for (const RealTime end = RealClock::now() + length; RealClock::now() < end;) relaxCpu();
}

}  // namespace

CoreShared& Stealer::nextVictim() noexcept {
  return own_.scheduler().core(++lastBalanced_ % own_.scheduler().coresInUse());
}

bool Stealer::search() noexcept {
  Scheduler& scheduler = own_.scheduler();
  const IdleCarriers& idle = scheduler.idle();
  const std::size_t group = idle.groupOf(own_.index());
  own_.counters().searches.add();
  own_.activity().cpu.store(sched_getcpu(), std::memory_order_relaxed);
  for (int round = 0; !scheduler.hasRunnable(own_); ++round) {
    if (stealFromGroup(group)) return true;
    // Beginning with the next group, so that helpers spread over the calls.
    for (auto calls = std::rotr(idle.calls(), static_cast<int>(group)) & ~std::uint64_t{1};
         calls != 0; calls &= calls - 1) {
      if (stealFromGroup((group + std::countr_zero(calls)) % 64)) return true;
    }
    if (round == searchRounds || !spinningMayPay()) return false;
    own_.io().poll();
    if (!scheduler.hasRunnable(own_)) spinFor(searchInterval);
  }
  return true;
}

// The kernel often wakes a carrier on its waker's CPU. Spinning there only keeps the other from
// running, and so from making any work.
bool Stealer::spinningMayPay() const noexcept {
  Scheduler& scheduler = own_.scheduler();
  return scheduler.idle().anyBusyNear(own_.index()) &&
         (scheduler.anyAwakeOnAnotherCpu(own_) || scheduler.idle().calls() != 0);
}

bool Stealer::stealFromGroup(std::size_t group) noexcept {
  Scheduler& scheduler = own_.scheduler();
  const std::size_t first = scheduler.idle().firstOf(group);
  const std::size_t end = scheduler.idle().endOf(group);
  const std::size_t start = ++lastVictim_;
  for (std::size_t i = 0; first + i < end; ++i) {
    CoreShared& victim = scheduler.core(first + (start + i) % (end - first));
    if (&victim != &own_ && stealFrom(victim)) return true;
  }
  return false;
}

bool Stealer::stealFrom(CoreShared& victim) noexcept {
  own_.counters().victimsProbed.add();
  if (!victim.hasWorkToShare()) return false;
  std::size_t stolen = own_.queue().stealFrom(victim.queue());
  if (stolen == 0) {
    // A waker usually parks at once. Take the fiber that it woke only if it does not.
    const std::uint64_t switches = victim.activity().switches.read();
    spinFor(searchInterval);
    if (victim.activity().switches.read() != switches) return false;
    Fiber* next = victim.queue().takeNext();
    if (!next) return false;
    own_.queue().pushBack(*next);
    stolen = 1;
  }
  if (stolen >= minBatchToJudge) {
    victimToJudge_ = &victim;
    stealPaysOffAt_ = RealClock::now() + stolen * minRunWorthStealing;
  }
  own_.counters().steals.add(stolen);
  return true;
}

void Stealer::judgeLastSteal() noexcept {
  if (victimToJudge_ && RealClock::now() < stealPaysOffAt_) {
    victimToJudge_->activity().stealBackOff.store(backOffTicks, std::memory_order_relaxed);
  }
  victimToJudge_ = nullptr;
}

// A stuck carrier's fibers are pulled, and go first. Pushing them to a carrier that seems healthy
// does not work: where the kernel deschedules the carriers in turn, each looks stuck soon after,
// and the fibers are passed round without ever running.
void Stealer::balance() noexcept {
  RunQueue& queue = own_.queue();
  Counter& steals = own_.counters().steals;
  const std::size_t cores =
      own_.scheduler().monitor().anyStuckWithWork() ? own_.scheduler().coresInUse() : 0;
  for (std::size_t i = 0; i < cores; ++i) {
    CoreShared& other = own_.scheduler().core(i);
    if (&other == &own_ || !other.stuck()) continue;
    steals.add(queue.adoptAllOf(other.queue()));
    if (other.activity().held.load(std::memory_order_relaxed))
      steals.add(queue.stealPreempted(other.queue(), SIZE_MAX));
  }
  RunQueue& theirs = nextVictim().queue();
  if (&theirs == &queue) return;
  if (const std::size_t own = queue.preemptedCount(), more = theirs.preemptedCount(); more > own) {
    steals.add(queue.stealPreempted(theirs, (more - own + 1) / 2));
  }
  if (theirs.surplus() > 2 * queue.surplus() + 1) steals.add(queue.stealFrom(theirs));
}

}  // namespace weft::detail
