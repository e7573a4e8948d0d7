#include "scheduler.hpp"

#include <string>

#include "core.hpp"
#include "sched/src/base/thread_local.hpp"
#include "sched/src/process/lifecycle.hpp"
#include "sched/src/process/runtime_hooks.hpp"

namespace weft::detail {
namespace {

// A signal handler may post a semaphore while its thread is in the middle of queueing a fiber, and
// so holds an inbox's lock. It then leaves the fibers that it wakes here.
WEFT_THREAD_LOCAL std::atomic<bool> pushing{false};
WEFT_THREAD_LOCAL std::atomic<Fiber*> leftByHandlers{nullptr};

WEFT_THREAD_LOCAL WakeBatch* currentBatch = nullptr;
WEFT_THREAD_LOCAL PerOsThread<std::size_t> carrierRotation;

}  // namespace

constinit std::atomic<Scheduler*> Scheduler::published{nullptr};

Scheduler::Scheduler(const SchedulerSettings& settings, const std::vector<CarrierIo*>& io,
                     SchedulerObserver& observer)
    : settings_(settings),
      observer_(observer),
      carriers_(settings.carriers),
      idle_(io),
      delay_(settings.carriers),
      monitor_(*this, settings.carriers),
      shares_(*this, settings.carriers),
      stacks_(delay_),
      reserve_(stacks_, settings.stackSize) {
  for (std::size_t i = 0; i < settings.carriers; ++i) {
    cores_.push_back(std::make_unique<Core>(*this, i, carriers_[i], *io[i]));
    shared_.push_back(cores_.back().get());
  }
  delay_.addMaintenanceJob(monitor_);
  delay_.addMaintenanceJob(stacks_);
  delay_.addMaintenanceJob(exitWatchdog_);
}

Scheduler::~Scheduler() = default;

[[gnu::noinline]] Scheduler& Scheduler::startAndGet() {
  lifecycle::refuseInForkedChild();
  startRuntime();
  return *ifStarted();
}

void Scheduler::addThreads(ThreadGroup& threads) {
  for (const auto& core : cores_) {
    threads.add("weft-carrier-" + std::to_string(core->index()), [&own = *core] { own.run(); });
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
  for (CoreShared* core : shared_) {
    if (policy) {
      core->disableFastPath();
    } else {
      core->enableFastPath();
    }
  }
}

void Scheduler::start(Fiber& fiber, Placement placement) noexcept {
  fiber.releaseAsQueued();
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
  if (Core* here = Core::current()) {
    here->push(fiber, placement);
  } else if (Scheduler* scheduler = ifStarted()) {
    scheduler->pushFromOutside(fiber);
  }
}

// Relaxed, with fences for the compiler: only this thread and its signal handlers take part.
void Scheduler::pushFromOutside(Fiber& fiber) noexcept {
  constexpr auto relaxed = std::memory_order_relaxed;
  if (pushing.load(relaxed)) [[unlikely]] {
    fiber.nextReady_ = leftByHandlers.load();
    while (!leftByHandlers.compare_exchange_weak(fiber.nextReady_, &fiber)) {
    }
    return;
  }
  pushing.store(true, relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  sendFromOutside(fiber);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  pushing.store(false, relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (!leftByHandlers.load(relaxed)) return;
  for (Fiber* left = leftByHandlers.exchange(nullptr); left;) {
    pushFromOutside(*std::exchange(left, left->nextReady_));
  }
}

[[gnu::noinline]] void Scheduler::sendToTenant(Fiber& fiber, const CoreShared* home) noexcept {
  const std::size_t last = fiber.core() ? fiber.core()->index() : 0;
  shares_.push(fiber, home);
  if (home) {
    idle_.notifyCarrier(home->index());
  } else {
    idle_.notifyWorkAvailable(last);
  }
}

[[gnu::noinline]] void Scheduler::sendAffine(Fiber& fiber, CoreShared& home) noexcept {
  if (home.stuck()) refusedMigrations_.fetch_add(1);
  if (fiber.account_) return sendToTenant(fiber, &home);
  home.queue().sendAffine(fiber);
  idle_.notifyCarrier(home.index());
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
  target.queue().send(FiberList(fiber));
  if (currentBatch) {
    currentBatch->lastTarget_ = &target;
  } else {
    idle_.notifyWorkAvailable(target.index());
  }
}

CoreShared& Scheduler::responsiveCore(std::size_t preferred) noexcept {
  for (std::size_t i = 0; i < carrierCount(); ++i) {
    CoreShared& candidate = core((preferred + i) % carrierCount());
    if (!candidate.stuck()) return candidate;
  }
  return core(preferred);
}

CoreShared& Scheduler::someCore() noexcept {
  if (hasPolicy()) return core(SchedulingPolicy::carrier);
  return responsiveCore((*carrierRotation)++ % carrierCount());
}

bool Scheduler::anyWorkToShareBesides(const CoreShared& asker) const noexcept {
  return shares_.hasMovable() ||
         std::any_of(shared_.begin(), shared_.end(), [&](const CoreShared* other) {
           return other != &asker && other->hasWorkToShare();
         });
}

bool Scheduler::stop(RealTime limit) noexcept {
  stopping_.store(true);
  delay_.wake();  // For the watchdog.
  if (Core::current()) {
    Core::abandonThread();
    carrierStopped();
  }
  for (CoreShared* core : shared_) {
    core->activity().maintenanceDue.store(true);
    core->sliceExpired.store(true);
    idle_.notifyCarrier(core->index());
  }
  for (std::uint32_t stopped = 0; (stopped = stoppedCarriers_.load()) < carrierCount();) {
    if (RealClock::now() >= limit) return false;
    futexWait(stoppedCarriers_, stopped, limit);
  }
  tsanAcquireIfUninstrumented(&stoppedCarriers_);
  return true;
}

void Scheduler::carrierStopped() noexcept {
  tsanReleaseIfUninstrumented(&stoppedCarriers_);
  stoppedCarriers_.fetch_add(1);
  futexWake(&stoppedCarriers_);
}

WakeBatch::WakeBatch() noexcept { currentBatch = this; }

// Each of the first eight, and then the fourth of each eight.
void WakeBatch::sample(Fiber& fiber) noexcept {
  const unsigned number = queued_++;
  if (number < 8 || number % 8 == 3) RunLog::noteQueuedAt(fiber, began_, number < 8 ? 0 : 3);
}

WakeBatch::~WakeBatch() {
  currentBatch = nullptr;
  if (lastTarget_) lastTarget_->scheduler().idle().notifyWorkAvailable(lastTarget_->index());
}

}  // namespace weft::detail
