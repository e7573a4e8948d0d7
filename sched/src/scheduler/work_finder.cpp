#include "work_finder.hpp"

#include "core.hpp"
#include "scheduler.hpp"

namespace weft::detail {
namespace {

// Fibers that were not preempted keep the carrier from those that were for at most this long.
constexpr std::uint64_t maxMillisecondsOvertaken = 4;

}  // namespace

WorkFinder::WorkFinder(Core& core) noexcept
    : core_(core), scheduler_(core.scheduler()), index_(core.index()), stealer_(core) {}

void WorkFinder::notePreemption() noexcept { lastPreemptedRun_ = core_.activity().time.load(); }

Fiber* WorkFinder::find() noexcept {
  FairShares& shares = scheduler_.shares();
  for (bool searched = false;; searched = true) {
    if (core_.maintenanceDue()) maintenance();
    if (isSurplus() && scheduler_.spares().tryRetire()) [[unlikely]] {
      passQueueOn();
      return nullptr;
    }
    Fiber* fiber = scheduler_.spares().scarce() ? pickAnyPreempted() : nullptr;
    if (!fiber && shares.runawayIsDue()) fiber = shares.pickRunaway(index_);
    if (!fiber) {
      const bool tenantsWait = tenants_.timingOthers() || shares.hasWorkFor(index_);
      fiber = tenantsWait ? pickAmongTenantsAndOthers() : pickFromOwnQueue();
    }
    if (!fiber && searched && shares.hasRunaways()) fiber = shares.pickRunaway(index_);
    if (fiber) {
      core_.offerWork();
      return fiber;
    }
    if (SchedulingPolicy* driver = core_.policy(); !driver || !driver->step()) waitForWork();
  }
}

// An overdue preempted fiber runs at once. In the others' queue, `pickAnyPreempted` would miss it.
Fiber* WorkFinder::pickFromOwnQueue() noexcept {
  const std::uint64_t now = core_.activity().time.load();
  const bool due = core_.queue().preemptedCount() != 0 &&
                   now - lastPreemptedRun_ >= maxMillisecondsOvertaken << Stack::suspendTimeShift;
  Fiber* fiber = due ? core_.queue().popPreempted() : nullptr;
  if (!fiber) return core_.pickNext();
  lastPreemptedRun_ = now;
  core_.beginSlice();
  return fiber;
}

[[gnu::noinline]] Fiber* WorkFinder::pickAnyPreempted() noexcept {
  core_.beginSlice();
  for (std::size_t i = 0; i < scheduler_.coresInUse(); ++i) {
    RunQueue& theirs = scheduler_.core(i).queue();
    if (Fiber* fiber = theirs.preemptedCount() == 0 ? nullptr : theirs.popPreempted()) return fiber;
  }
  return scheduler_.shares().pickPreempted(index_);
}

bool WorkFinder::isSurplus() const noexcept {
  return core_.isSpare() && scheduler_.spares().anySurplus() && !core_.hasPinnedFibers();
}

void WorkFinder::passQueueOn() noexcept {
  tenants_.stopTimingOthers(std::nullopt);
  CoreShared& heir = scheduler_.responsiveCore(core_.ordinaryIndex());
  core_.queue().sendAllTo(heir.queue());
  WEFT_ASSERT(core_.queue().empty());
  scheduler_.idle().notifyWorkAvailable(heir.index());
}

[[gnu::noinline]] Fiber* WorkFinder::pickAmongTenantsAndOthers() noexcept {
  FairShares& shares = scheduler_.shares();
  tenants_.stopTimingOthers(core_.policy() ? std::optional(FairShares::nominalSlice)
                                           : std::nullopt);
  if (!shares.hasWorkFor(index_)) return pickFromOwnQueue();
  if (Fiber* other = tenants_.othersAreDue() ? pickFromOwnQueue() : nullptr) {
    tenants_.startTimingOthers();
    return other;
  }
  Fiber* tenantFiber = shares.pickNext(index_);
  if (!tenantFiber) return core_.pickNext();
  core_.beginSlice();
  return tenantFiber;
}

[[gnu::noinline]] void WorkFinder::chargeTenant(bool yielded) noexcept {
  tenants_.chargeTenants(scheduler_.shares().chargeAndRelease(index_, yielded));
}

void WorkFinder::maintenance() noexcept {
  core_.switchesUntilPoll_ = Core::switchesPerPoll;
  const bool ticked =
      core_.activity().maintenanceDue.load() && core_.activity().maintenanceDue.exchange(false);
  // `stopped_` is cleared before each look, so whoever asks for a stop and finds it set is safe.
  while (scheduler_.stopping()) {
    tsanReleaseIfUninstrumented(static_cast<CoreShared*>(&core_));
    core_.stopped_.store(true);
    scheduler_.carrierStopped();
    // Ordinary threads may still use the sockets in this carrier's set.
    core_.io().sleep(scheduler_.stopping());
    core_.stopped_.store(false);
  }
  core_.io().poll();

  if (!ticked) return;
  scheduler_.monitor().ensureRunning();  // It stops while this carrier is blocked and others sleep.
  if (!core_.policy()) stealer_.balance();
}

bool WorkFinder::mustStayAwake() const noexcept {
  const SchedulingPolicy* driver = core_.policy();
  return scheduler_.stopping() || isSurplus() || scheduler_.shares().hasRunaways() ||
         (driver && driver->hasNews());
}

void WorkFinder::waitForWork() noexcept {
  IdleCarriers& idle = scheduler_.idle();
  stealer_.judgeLastSteal();
  idle.startSearching(index_);
  while (!stealer_.search() && !mustStayAwake()) sleep();
  idle.stopSearching(index_);
  if (idle.mayOweNotification(index_) && scheduler_.anyWorkToShareBesides(core_))
    idle.passSearchOn(index_);
}

void WorkFinder::sleep() noexcept {
  IdleCarriers& idle = scheduler_.idle();
  core_.stacks_.settle();
  core_.activity().sleeps.add();
  idle.prepareToSleep(index_);
  if (!scheduler_.hasRunnable(core_) && !scheduler_.anyWorkToShareBesides(core_) &&
      !mustStayAwake()) {
    if (!core_.policy()) scheduler_.notifyPolicy();
    raceWindow();

    idle.sleep(index_);
    core_.switchesUntilPoll_ = Core::switchesPerPoll;
  }
  core_.activity().sleeps.add();
  idle.leaveIdle(index_);

  core_.setTime(RealClock::now());
  core_.activity().switches.add();
  scheduler_.monitor().ensureRunning();
}

}  // namespace weft::detail
