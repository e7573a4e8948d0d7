#include "scheduler.hpp"

#include <string>

#include "core.hpp"
#include "sched/src/base/thread_local.hpp"
#include "sched/src/process/lifecycle.hpp"
#include "sched/src/process/runtime_hooks.hpp"

namespace weft::detail {
namespace {

WEFT_THREAD_LOCAL WakeBatch* currentBatch = nullptr;
WEFT_THREAD_LOCAL PerOsThread<std::size_t> carrierRotation;

}  // namespace

constinit std::atomic<Scheduler*> Scheduler::published{nullptr};

Scheduler::Scheduler(const SchedulerSettings& settings, const std::vector<CarrierIo*>& io,
                     SchedulerObserver& observer)
    : settings_(settings),
      observer_(observer),
      carriers_(settings.carriers),
      shared_(settings.carriers + settings.maxSpareCarriers + SpareCarriers::keptForExit),
      coresInUse_(settings.carriers),
      idle_(shared_.size(), coresInUse_),
      delay_(settings.carriers),
      monitor_(*this, shared_.size()),
      spares_(*this, settings.maxSpareCarriers),
      shares_(*this, shared_.size()),
      stacks_(delay_, settings.carriers),
      reserve_(stacks_, settings.stackSize) {
  for (std::size_t i = 0; i < settings.carriers; ++i) {
    cores_.push_back(std::make_unique<Core>(*this, i, carriers_[i], *io[i]));
    addCore(*cores_.back());
  }
  delay_.addMaintenanceJob(monitor_);
  delay_.addMaintenanceJob(stacks_);
}

Scheduler::~Scheduler() = default;

[[gnu::noinline]] Scheduler& Scheduler::startAndGet() {
  lifecycle::refuseInForkedChild();
  startRuntime();
  return *ifStarted();
}

void Scheduler::addThreads(ThreadGroup& threads) {
  for (const auto& core : cores_) {
    threads.add("weft-carrier-" + std::to_string(core->index()), [&own = *core] {
      own.attachThread();
      own.run();
    });
  }
  threads.add("weft-delay", [this] { delay_.run(); });
}

void Scheduler::publish() noexcept {
  tsanReleaseIfUninstrumented(&published);
  published.store(this);
}

void Scheduler::forgetAfterFork() noexcept {
  published.store(nullptr);
  Core::abandonThread();
}

void Scheduler::setPolicy(SchedulingPolicy* policy) noexcept {
  WEFT_ASSERT(hasPolicy() != (policy != nullptr));
  policy_.store(policy);
  for (std::size_t i = 0; i < carrierCount(); ++i) {
    if (policy) {
      core(i).disableFastPath();
    } else {
      core(i).enableFastPath();
    }
  }
}

void Scheduler::addCore(CoreShared& core) noexcept {
  WEFT_ASSERT(core.index() == coresMade_.load());
  idle_.setIo(core.index(), core.io());
  tsanReleaseIfUninstrumented(&coresMade_);
  shared_[core.index()].store(&core);
  coresMade_.fetch_add(1);
}

// A fiber that last ran on a spare cannot count on that being there, unless it is pinned.
CoreShared* Scheduler::affinityUnderPolicy(const Fiber& fiber) const noexcept {
  CoreShared* last = fiber.core();
  if (!last) return &core(SchedulingPolicy::carrier);
  return fiber.flags().pinned() || !settings_.migrate ? last : &core(last->ordinaryIndex());
}

void Scheduler::start(Fiber& fiber, Placement placement) noexcept {
  fiber.releaseAsQueued();
  const CriticalSection onOneCarrier;
  Core* here = Core::current();
  if (here) {
    here->counters().starts.add();
  } else if (Scheduler* scheduler = ifStarted()) {
    scheduler->startsFromOutside_.fetch_add(1);
  }
  if (here && placement == Placement::next && !fiber.account_ &&
      !here->scheduler().affinityOf(fiber)) {
    here->pushSpawned(fiber);
  } else {
    enqueue(fiber, placement);
  }
}

void Scheduler::enqueue(Fiber& fiber, Placement placement) noexcept {
  const CriticalSection onOneCarrier;
  if (fiber.account_) [[unlikely]]
    fiber.account_->exemptIfOutlived(fiber);
  if (Core* here = Core::current()) {
    here->push(fiber, placement);
  } else if (Scheduler* scheduler = ifStarted()) {
    scheduler->sendFromOutside(fiber);
  }
}

[[gnu::noinline]] void Scheduler::sendToTenant(Fiber& fiber, const CoreShared* home) noexcept {
  const std::size_t last = fiber.core() ? fiber.core()->index() : 0;
  shares_.push(fiber, home);
  if (home) {
    notifyHome(*home);
  } else {
    idle_.notifyWorkAvailable(last);
  }
}

[[gnu::noinline]] void Scheduler::sendAffine(Fiber& fiber, CoreShared& home) noexcept {
  if (home.stuck()) refusedMigrations_.fetch_add(1);
  if (fiber.account_) {
    shares_.push(fiber, &home);
  } else {
    home.queue().sendAffine(fiber);
  }
  notifyHome(home);
}

// The ticks may have ended while the carrier was blocked. The monitor marks it as stuck before it
// looks at the queues, so with the notification's fence, one of the two sees the other.
[[gnu::noinline]] void Scheduler::notifyHome(const CoreShared& home) noexcept {
  idle_.notifyCarrier(home.index());
  if (home.stuck()) monitor_.ensureRunning();
}

void Scheduler::sendFromOutside(Fiber& fiber) noexcept {
  if (currentBatch) {
    currentBatch->sample(fiber);
  } else {
    RunLog::noteQueuedAt(fiber, RealClock::now());
  }
  if (CoreShared* home = affinityOf(fiber)) return sendAffine(fiber, *home);
  if (fiber.account_) return sendToTenant(fiber, nullptr);
  CoreShared& target = fiber.core() ? responsiveCore(fiber.core()->index()) : someCore();
  if (currentBatch) return currentBatch->send(fiber, target);
  target.queue().send(FiberList(fiber));
  idle_.notifyWorkAvailable(target.index());
}

CoreShared& Scheduler::responsiveCore(std::size_t preferred) noexcept {
  const std::size_t first = preferred % carrierCount();
  for (std::size_t i = 0; i < carrierCount(); ++i) {
    CoreShared& candidate = core((first + i) % carrierCount());
    if (!candidate.stuck()) return candidate;
  }
  return core(first);
}

CoreShared& Scheduler::someCore() noexcept {
  if (hasPolicy()) return core(SchedulingPolicy::carrier);
  const CriticalSection onOneCarrier;
  return responsiveCore((*carrierRotation)++ % carrierCount());
}

bool Scheduler::anyWorkToShareIn(std::size_t group, const CoreShared& asker) const noexcept {
  for (std::size_t i = idle_.firstOf(group), end = idle_.endOf(group); i < end; ++i) {
    if (&core(i) != &asker && core(i).hasWorkToShare()) return true;
  }
  return false;
}

bool Scheduler::anyWorkToShareBesides(const CoreShared& asker) noexcept {
  const auto hasWork = [&](std::size_t group) { return anyWorkToShareIn(group, asker); };
  // The calls for help come first, since this must withdraw those that are out of date.
  return idle_.anyNeedsHelp(hasWork) || shares_.hasMovable() ||
         hasWork(idle_.groupOf(asker.index()));
}

bool Scheduler::anyAwakeOnAnotherCpu(CoreShared& asker) noexcept {
  const std::size_t group = idle_.groupOf(asker.index());
  const int ownCpu = asker.activity().cpu.load();
  for (std::size_t i = idle_.firstOf(group), end = idle_.endOf(group); i < end; ++i) {
    if (!idle_.asleep(i) && core(i).activity().cpu.load() != ownCpu) return true;
  }
  return false;
}

std::uint64_t Scheduler::sum(Counter CoreShared::Counters::*counter) const noexcept {
  std::uint64_t total = 0;
  for (std::size_t i = 0; i < coresMade(); ++i) total += (core(i).counters().*counter).read();
  return total;
}

void Scheduler::beginStop() noexcept {
  stopping_.store(true);
  for (std::size_t i = 0; i < coresMade(); ++i) {
    core(i).activity().maintenanceDue.store(true);
    core(i).sliceExpired.store(true);
    idle_.notifyCarrier(i);
  }
  monitor_.ensureRunning();  // It preempts those that make no switch.
}

void Scheduler::resume() noexcept {
  stopping_.store(false);
  for (std::size_t i = 0; i < coresMade(); ++i) core(i).io().interrupt();
}

void Scheduler::carrierStopped() noexcept {
  stopEvents_.fetch_add(1);
  if (stopping()) futexWake(&stopEvents_);
}

// The fences pair with a signal handler on this thread, which may queue a fiber.
WakeBatch::WakeBatch() noexcept {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  currentBatch = this;
}

// Each of the first eight, and then the fourth of each eight.
void WakeBatch::sample(Fiber& fiber) noexcept {
  const unsigned number = queued_++;
  if (number < 8 || number % 8 == 3) RunLog::noteQueuedAt(fiber, began_, number < 8 ? 0 : 3);
}

// Waking a carrier costs as much as running dozens of fibers. So those whose carriers sleep all go
// to one, which shares them if that pays.
void WakeBatch::send(Fiber& fiber, CoreShared& preferred) noexcept {
  IdleCarriers& idle = preferred.scheduler().idle();
  const bool joinsLast = lastTarget_ && idle.asleep(preferred.index()) && !lastTarget_->stuck();
  CoreShared& target = joinsLast ? *lastTarget_ : preferred;
  // A notification reaches only the group that it is for.
  if (lastTarget_ && idle.groupOf(lastTarget_->index()) != idle.groupOf(target.index()))
    idle.notifyWorkAvailable(lastTarget_->index());
  target.queue().send(FiberList(fiber));
  lastTarget_ = &target;
}

WakeBatch::~WakeBatch() {
  currentBatch = nullptr;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (lastTarget_) lastTarget_->scheduler().idle().notifyWorkAvailable(lastTarget_->index());
}

}  // namespace weft::detail
