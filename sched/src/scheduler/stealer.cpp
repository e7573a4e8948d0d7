#include "stealer.hpp"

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
  if (++lastVictim_ >= own_.scheduler().coresInUse()) lastVictim_ = 0;
  return own_.scheduler().core(lastVictim_);
}

bool Stealer::search() noexcept {
  Scheduler& scheduler = own_.scheduler();
  for (int round = 0; !scheduler.hasRunnable(own_); ++round) {
    for (std::size_t i = 0; i < scheduler.coresInUse(); ++i) {
      if (CoreShared& victim = nextVictim(); &victim != &own_ && stealFrom(victim)) return true;
    }
    if (round == searchRounds || !scheduler.idle().anyBusy()) return false;
    own_.io().poll();
    if (!scheduler.hasRunnable(own_)) spinFor(searchInterval);
  }
  return true;
}

bool Stealer::stealFrom(CoreShared& victim) noexcept {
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
  for (std::size_t i = 0; i < own_.scheduler().coresInUse(); ++i) {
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
