// What a carrier does on its own stack when it has no fiber at hand.

#include <pthread.h>
#include <unistd.h>

#include <csignal>

#include "carrier.hpp"
#include "sched/src/base/fatal.hpp"
#include "sched/src/process/runtime_hooks.hpp"
#include "scheduler.hpp"

namespace weft::detail {
namespace {

using namespace std::chrono_literals;

// A searcher looks this often, for about as long as it takes to sleep and be woken. Looking more
// often would steal one fiber at a time and keep taking the victim's cache lines away.
constexpr auto searchPause = 4us;
constexpr int searchRounds = 8;

// A fiber that keeps its thief busy for less than this would have been over sooner at home, where
// its memory is in the cache. After such a theft the victim keeps its work for some ticks.
constexpr auto worthStealing = 700ns;
constexpr std::size_t fewestToJudge = 8;
constexpr std::uint8_t ticksOfKeeping = 8;

// Neither tenants nor other fibers save up more of a carrier than this.
constexpr std::chrono::nanoseconds longestLead = 2ms;

void spinFor(std::chrono::nanoseconds length) noexcept {
  for (const RealTime end = RealClock::now() + length; RealClock::now() < end;) relaxCpu();
}

}  // namespace

void Carrier::attachThread(const void* firstFrame) noexcept {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) fatal("out of memory at start-up");
  void* bottom = nullptr;
  std::size_t size = 0;
  pthread_attr_getstack(&attributes, &bottom, &size);
  pthread_attr_destroy(&attributes);
  ownStack_ = {static_cast<std::byte*>(bottom), size};
  threadLocals_.attach(firstFrame, ownStack_.data() + size);
  switcher_.attach(ownContext_);
  warmUpCarrier();
  watchForExit(briefLoaderWait);
  setTime(RealClock::now());
  clockid_t clock{};
  pthread_getcpuclockid(pthread_self(), &clock);
  cpuClock_.store(clock);
  osThread_.store(gettid());

  // The overflow handler needs a stack of its own. A sanitizer may have provided one.
  stack_t alternate{};
  sigaltstack(nullptr, &alternate);
  if (alternate.ss_flags & SS_DISABLE) {
    alternate = {.ss_sp = signalStack_.data(), .ss_flags = 0, .ss_size = signalStack_.size()};
    sigaltstack(&alternate, nullptr);
  }
}

Fiber& Carrier::findWork() noexcept {
  for (;;) {
    if (maintenanceDue()) maintenance();
    const bool tenantsWait = othersSince_ || scheduler_.shares().hasWorkFor(index_);
    if (Fiber* fiber = tenantsWait ? pickAmongTenantsAndOthers() : pickNext()) {
      offerWork();
      return *fiber;
    }
    if (!io_.flush() && !(simulating() && scheduler_.simulation().step())) waitForWork();
  }
}

// Other fibers go on from one to the next until the chores are due, so their turn is timed as a
// whole.
[[gnu::noinline]] Fiber* Carrier::pickAmongTenantsAndOthers() noexcept {
  FairShares& shares = scheduler_.shares();
  if (const auto since = std::exchange(othersSince_, std::nullopt)) {
    tenantsLead_ =
        std::max(tenantsLead_ - (simulating() ? 1ms : RealClock::now() - *since), -longestLead);
  }
  if (!shares.hasWorkFor(index_)) return pickNext();
  io_.flush();
  if (Fiber* other = tenantsLead_ >= 0ns ? pickNext() : nullptr) {
    othersSince_ = RealClock::now();
    return other;
  }
  Fiber* seated = shares.pickNext(index_);
  if (!seated) return pickNext();
  beginSlice();
  return seated;
}

[[gnu::noinline]] void Carrier::chargeAndRelease(bool gaveWay) noexcept {
  tenantsLead_ =
      std::min(tenantsLead_ + scheduler_.shares().chargeAndRelease(index_, gaveWay), longestLead);
}

void Carrier::maintenance() noexcept {
  switchesUntilPoll_ = switchesPerPoll;
  const bool ticked = pulse_.maintenanceDue.load() && pulse_.maintenanceDue.exchange(false);
  io_.flush();
  if (scheduler_.stopping()) {
    scheduler_.carrierStopped();
    // Ordinary threads may still use the sockets in this carrier's set.
    for (const std::atomic<bool> forever{true};;) io_.sleep(forever);
  }
  io_.poll();
  if (ticked) watchForExit();
  if (ticked && !simulating()) balance();
}

Carrier& Carrier::nextVictim() noexcept {
  if (++lastVictim_ == scheduler_.carrierCount()) lastVictim_ = 0;
  return scheduler_.carrier(lastVictim_);
}

// A carrier that always has a little to do never searches, so once a tick it looks at the others.
//
// A stuck carrier's fibers are pulled, and go first. Pushing them to a carrier that seems healthy
// does not work: where the kernel deschedules the carriers in turn, each looks stuck soon after,
// and the fibers are passed round without ever running.
void Carrier::balance() noexcept {
  for (std::size_t i = 0; i < scheduler_.carrierCount(); ++i) {
    Carrier& other = scheduler_.carrier(i);
    if (i != index_ && other.stuck()) counters_.steals.add(queue_.adoptAllOf(other.queue_));
  }
  RunQueue& theirs = nextVictim().queue_;
  if (&theirs != &queue_ && theirs.surplus() > 2 * queue_.surplus() + 1) {
    counters_.steals.add(queue_.stealFrom(theirs));
  }
}

bool Carrier::mustStayUp() const noexcept {
  return scheduler_.stopping() || (simulating() && scheduler_.simulation().hasNews());
}

void Carrier::waitForWork() noexcept {
  IdleCarriers& idle = scheduler_.idle();
  if (Carrier* victim = std::exchange(lastTheft_.victim, nullptr);
      victim && RealClock::now() < lastTheft_.paysOffAt) {
    victim->pulse_.ticksOfKeeping.store(ticksOfKeeping, std::memory_order_relaxed);
  }
  idle.startSearching();
  while (!search() && !mustStayUp()) sleep();
  idle.stopSearching();
  // Others kept quiet while this one searched.
  if (idle.needsNotification() && scheduler_.anyWorkToShareBesides(*this)) {
    scheduler_.idle().notifyWorkAvailable(index_);
  }
}

bool Carrier::search() noexcept {
  for (int round = 0; !hasRunnable(); ++round) {
    for (std::size_t i = 0; i < scheduler_.carrierCount(); ++i) {
      if (Carrier& victim = nextVictim(); &victim != this && stealFrom(victim)) return true;
    }
    if (round == searchRounds || !scheduler_.idle().anyBusy()) return false;
    io_.poll();
    if (!hasRunnable()) spinFor(searchPause);
  }
  return true;
}

bool Carrier::stealFrom(Carrier& victim) noexcept {
  if (!victim.hasWorkToShare()) return false;
  std::size_t stolen = queue_.stealFrom(victim.queue_);
  if (stolen == 0) {
    // A waker usually parks at once. Take the fiber it woke only if it does not.
    const std::uint64_t switches = victim.pulse_.switches.read();
    spinFor(searchPause);
    Fiber* next = victim.pulse_.switches.read() == switches ? victim.queue_.takeNext() : nullptr;
    if (!next) return false;
    queue_.pushBack(*next);
    stolen = 1;
  }
  if (stolen >= fewestToJudge) lastTheft_ = {&victim, RealClock::now() + stolen * worthStealing};
  counters_.steals.add(stolen);
  return true;
}

void Carrier::sleep() noexcept {
  IdleCarriers& idle = scheduler_.idle();
  stacks_.settle();
  idle.prepareToSleep(index_);
  if (!hasRunnable() && !scheduler_.anyWorkToShareBesides(*this) && !mustStayUp()) {
    if (!simulating()) scheduler_.simulation().reconsider();
    raceWindow();
    idle.sleep(index_);
    switchesUntilPoll_ = switchesPerPoll;
  }
  idle.leaveIdle(index_);
  watchForExit();
  setTime(RealClock::now());
  pulse_.switches.add();
  scheduler_.monitor().ensureRunning();
}

}  // namespace weft::detail
