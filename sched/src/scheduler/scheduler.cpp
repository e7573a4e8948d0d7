#include "scheduler.hpp"

#include <string>

#include "sched/src/base/opaque.hpp"
#include "sched/src/process/lifecycle.hpp"
#include "sched/src/process/runtime_hooks.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t mostLongWaits = 4096;

// A signal handler may post a semaphore while its thread is in the middle of queueing a fiber, and
// so holds an inbox's lock. It then leaves the fibers that it wakes here.
WEFT_THREAD_LOCAL std::atomic<bool> pushing{false};
WEFT_THREAD_LOCAL std::atomic<Fiber*> leftByHandlers{nullptr};

WEFT_THREAD_LOCAL WakeBatch* currentBatch = nullptr;
WEFT_THREAD_LOCAL std::size_t carrierRotation = 0;

}  // namespace

constinit std::atomic<Scheduler*> Scheduler::published{nullptr};

Scheduler::Scheduler(const SchedulerSettings& settings, const std::vector<CarrierIo*>& io)
    : settings_(settings),
      idle_(io),
      delay_(settings.carriers),
      monitor_(*this, settings.carriers),
      shares_(*this, settings.carriers),
      stacks_(delay_),
      reserve_(stacks_, settings.stackSize),
      blockingPool_(settings.maxBlockingThreads, simulation_),
      longWaits_(mostLongWaits, simulation_) {
  for (std::size_t i = 0; i < settings.carriers; ++i) {
    carriers_.push_back(std::make_unique<Carrier>(*this, i, *io[i]));
  }
  delay_.addMaintenanceJob(monitor_);
  delay_.addMaintenanceJob(stacks_);
  delay_.addMaintenanceJob(exitWatchdog_);
}

[[gnu::noinline]] Scheduler& Scheduler::startAndGet() {
  lifecycle::refuseInForkedChild();
  startRuntime();
  return *ifStarted();
}

void Scheduler::addThreads(ThreadGroup& threads) {
  for (const auto& carrier : carriers_) {
    threads.add("weft-carrier-" + std::to_string(carrier->index()),
                [&self = *carrier] { self.run(); });
  }
  threads.add("weft-delay", [this] { delay_.run(); });
}

void Scheduler::publish() noexcept {
  tsanReleaseIfUninstrumented(&published);
  published.store(this);
}

void Scheduler::forgetAfterFork() noexcept {
  published.store(nullptr);
  Carrier::abandonThread();
}

void Scheduler::start(Fiber& fiber, Placement placement) noexcept {
  fiber.releaseAsQueued();
  Carrier* here = Carrier::current();
  if (here) {
    here->countStart();
  } else if (Scheduler* scheduler = ifStarted()) {
    scheduler->startsFromOutside_.fetch_add(1);
  }
  if (here && placement == Placement::next && !fiber.account_ && !here->scheduler().tiedTo(fiber)) {
    here->pushNew(fiber);
  } else {
    resume(fiber, placement);
  }
}

void Scheduler::resume(Fiber& fiber, Placement placement) noexcept {
  if (Carrier* here = Carrier::current()) {
    here->push(fiber, placement);
  } else if (Scheduler* scheduler = ifStarted()) {
    scheduler->pushFromOutside(fiber);
  }
}

// Relaxed, with fences for the compiler: only this thread and its signal handlers take part.
WEFT_OPAQUE void Scheduler::pushFromOutside(Fiber& fiber) noexcept {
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

[[gnu::noinline]] void Scheduler::sendToTenant(Fiber& fiber, const Carrier* home) noexcept {
  const std::size_t last = fiber.carrier_ ? fiber.carrier_->index() : 0;
  shares_.push(fiber, home);
  home ? idle_.notifyCarrier(home->index()) : idle_.notifyWorkAvailable(last);
}

void Scheduler::sendFromOutside(Fiber& fiber) noexcept {
  currentBatch ? currentBatch->sample(fiber) : RunLog::noteQueuedAt(fiber, RealClock::now());
  if (fiber.account_) return sendToTenant(fiber, tiedTo(fiber));
  if (Carrier* home = tiedTo(fiber)) {
    home->sendTied(fiber);
    return;
  }
  Carrier& target = fiber.carrier_ ? responsiveCarrier(fiber.carrier_->index()) : someCarrier();
  target.queue().send(FiberList(fiber));
  if (currentBatch) {
    currentBatch->lastTarget_ = &target;
  } else {
    idle_.notifyWorkAvailable(target.index());
  }
}

Carrier& Scheduler::responsiveCarrier(std::size_t preferred) noexcept {
  for (std::size_t i = 0; i < carrierCount(); ++i) {
    Carrier& candidate = carrier((preferred + i) % carrierCount());
    if (!candidate.stuck()) return candidate;
  }
  return carrier(preferred);
}

WEFT_OPAQUE Carrier& Scheduler::someCarrier() noexcept {
  if (simulation_.active()) return carrier(TestClockDriver::carrier);
  return responsiveCarrier(carrierRotation++ % carrierCount());
}

bool Scheduler::anyWorkToShareBesides(const Carrier& asker) const noexcept {
  return shares_.hasMovable() ||
         std::any_of(carriers_.begin(), carriers_.end(), [&](const auto& other) {
           return other.get() != &asker && other->hasWorkToShare();
         });
}

bool Scheduler::stop(RealTime limit) noexcept {
  stopping_.store(true);
  blockingPool_.stop();
  delay_.wake();  // For the watchdog.
  if (Carrier::current()) {
    Carrier::abandonThread();
    carrierStopped();
  }
  for (const auto& carrier : carriers_) {
    carrier->pulse().maintenanceDue.store(true);
    carrier->sliceExpired.store(true);
    idle_.notifyCarrier(carrier->index());
  }
  for (std::uint32_t stopped = 0; (stopped = stoppedCarriers_.load()) < carrierCount();) {
    if (RealClock::now() >= limit) return false;
    futexWait(stoppedCarriers_, stopped, limit);
  }
  tsanAcquireIfUninstrumented(&stoppedCarriers_);
  return blockingPool_.awaitStop(limit);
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
