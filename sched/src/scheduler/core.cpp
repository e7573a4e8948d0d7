#include "core.hpp"

#include <unistd.h>

#include <bit>
#include <cerrno>
#include <system_error>

#include "sched/src/context/fcontext.hpp"
#include "sched/src/glibc/thread_end.hpp"
#include "scheduler.hpp"

namespace weft::detail {
namespace {

// The low bits of a switch's message. The rest is a core on the slow path, and otherwise the
// suspended fiber.
enum Message : std::uintptr_t { slowPath = 0, fastPark = 1, fastYield = 2, pathMask = 3 };

[[gnu::noinline]] std::exception_ptr noStackError(const Fiber& fiber, std::uint32_t size) noexcept
    try {
  return std::make_exception_ptr(
      std::system_error(std::make_error_code(std::errc::not_enough_memory),
                        "weft: no room for a guarded stack of " + std::to_string(size >> 10) +
                            " KiB for virtual thread \"" + fiber.name() + "\""));
} catch (const std::bad_alloc&) {
  return std::current_exception();
}

// Returns a write's signal if one was pending. That is the fiber's, and would end the process if
// let in.
int dropOwnSignalMask() noexcept {
  const int pending = discardWriteSignals();
  setFibersSignalMask(nullptr);
  return pending;
}

}  // namespace

Core::Core(Scheduler& scheduler, std::size_t index, Carrier& carrier, CarrierIo& io)
    : CoreShared(scheduler, index, scheduler.carrierCount(), carrier, io),

      stacks_(scheduler.stacks(), scheduler.reserve(), ordinaryIndex(),
              scheduler.settings().stackSize) {
  if (!scheduler.settings().migrate) disableFastPath();  // It queues fibers as movable.
}

void Core::abandonThread() noexcept {
  if (auto* own = static_cast<Core*>(CarrierHead::current())) own->abandoned_.store(true);
  weftThread.fiber = nullptr;
  weftThread.carrier = nullptr;
}

SchedulingPolicy* Core::policy() const noexcept { return scheduler_.policyOf(*this); }

void Core::attachThread() noexcept {
  carrier_.attach();
  switcher_.attach(systemContext_, fiberMain);
  scheduler_.observer().carrierStarted();

  weftThread.carrier = this;
}

void Core::detachThread() noexcept {
  weftThread.carrier = nullptr;
  scheduler_.observer().carrierEnding();
  carrier_.detach();
}

void Core::run() noexcept {
  setTime(RealClock::now());
  activity_.switches.add();
  activity_.maintenanceDue.store(true);  // A spare may have been activated during the stop.
  scheduler_.idle().join(index_);
  for (;;) {
    if (chosen_) offerWork();
    Fiber* next = chosen_ ? std::exchange(chosen_, nullptr) : finder_.find();
    if (!next) break;
    Fiber& fiber = *next;
    if (!(fiber.account_ ? prepareTenantFiber(fiber) : prepare(fiber))) continue;
    finishSlowSwitch(nullptr, jumpTo(&fiber, systemContext_, SuspendReason::park).stackPointer);
  }

  stacks_.giveAllBack();
  scheduler_.idle().leave(index_);
  tsanReleaseIfUninstrumented(static_cast<CoreShared*>(this));
}

void Core::fiberMain(SwitchResult result) noexcept {
  Core& first = *std::bit_cast<Core*>(result.message);
  first.finishSlowSwitch(first.chosen_, result.stackPointer);
  first.switcher_.resetFloatingPoint();
  glibc::ExitPoint exitPoint;
  if (WEFT_SET_EXIT_POINT(exitPoint)) [[unlikely]] {
    Fiber::current()->endAfterThreadExit();
    CriticalSection::enter();
    current()->endRunning();
  }
  runFibers();
}

[[gnu::noinline]] void Core::runFibers() noexcept {
  for (Fiber* fiber = Fiber::current();; fiber = &of(*fiber).endRunning()) {
    CriticalSection::leave();
    if (fiber->stackless_) [[unlikely]] {
      fiber->failToStart(noStackError(*fiber, fiber->stackSize_));
    } else {
      glibc::takeUpGlobalLocale();
      fiber->run();
    }
    CriticalSection::enter();
    if (!current()) {
      writeDiagnostic({"a virtual thread ended in the child of a fork; call exec or _exit there"});
      _exit(EXIT_FAILURE);
    }
  }
}

// Returns only if the next fiber is a new one that takes over the stack, and so needs no switch.
[[gnu::flatten, gnu::noinline]] Fiber& Core::endRunning() noexcept {
  Fiber& self = *running();
  // Under TSan the next fiber might free this one inside an interceptor, where atomics go unseen.
  const bool needsSystemStack = __tsan_acquire || self.account_ || maintenanceDue();
  if (self.flags().has(SwitchFlags::ownSignalMask)) [[unlikely]]
    dropOwnSignalMask();
  self.stack_->thread.reset();
  Fiber* next = needsSystemStack ? nullptr : pickNext();
  if (next) next->acquireAsQueued();
  if (!next || next->core_ || !StackAssigner::suits(self, *next)) {
    switchSlow(next, SuspendReason::end);
    fatal("a virtual thread was resumed after its end");
  }
  activity_.switches.add();
  runningFiber.store(next, std::memory_order_release);
  runLog_.noteEnd(self, SuspendReason::end);
  Stack& stack = takeStack(self);
  assignStack(*next, stack);
  next->moveTo(FiberState::running);
  runLog_.noteBegin(*next);
  self.retire();
  switcher_.resetFloatingPoint();
  errno = 0;  // The allocator may have set it since the reset.
  return *next;
}

// Leaving a fiber

bool Core::maintenanceDue() noexcept {
  return --switchesUntilPoll_ <= 0 || activity_.maintenanceDue.load();
}

// Relaxed: whoever disables the fast path does not mind one more fast switch.
bool Core::mayTakeFastPath(const Fiber& self) noexcept {
  return self.flags().none() && fastPathBans_.load(std::memory_order_relaxed) == 0 &&
         !maintenanceDue();
}

// Under a policy the slice stays expired, so that `endSlice` can ask it at every chance to yield.
void Core::beginSlice(bool mayHavePolicy) noexcept {
  sliceExpired.store(mayHavePolicy && policy(), std::memory_order_relaxed);
  activity_.slices.add();
}

Fiber* Core::pickNext(bool mayHavePolicy) noexcept {
  picking_.store(true, std::memory_order_relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);  // Pairs with `admitThieves`.
  const bool alone = alone_.load(std::memory_order_acquire);
  Fiber* fiber = sliceExpired.load(std::memory_order_relaxed) ? nullptr : queue_.popFront(alone);
  if (!fiber) {
    beginSlice(mayHavePolicy);
    fiber = queue_.popBack(alone);
  }
  picking_.store(false, std::memory_order_release);
  return fiber;
}

[[gnu::flatten, gnu::noinline]] void Core::park() noexcept {
  WEFT_ASSERT(isCurrent() && running());
  auto& self = static_cast<Fiber&>(*runningFiber.load(std::memory_order_relaxed));
  if (!mayTakeFastPath(self)) [[unlikely]]
    return suspend(SuspendReason::park);
  Fiber* next = pickNext(false);
  if (!next) return switchSlow(nullptr, SuspendReason::park);
  switchFast(self, *next, SuspendReason::park);
}

[[gnu::flatten, gnu::noinline]] void Core::yield() noexcept {
  WEFT_ASSERT(isCurrent() && running());
  auto& self = static_cast<Fiber&>(*runningFiber.load(std::memory_order_relaxed));
  Fiber* next = mayTakeFastPath(self) ? pickNext(false) : nullptr;
  if (!next) return yieldSlow();
  switchFast(self, *next, SuspendReason::yield);
}

[[gnu::noinline]] void Core::yieldSlow() noexcept {
  if (!running()->parks()) [[unlikely]]
    return;
  if (policy()) [[unlikely]]
    scheduler_.delay().expireDue(Clock::now());
  if (scheduler_.hasRunnable(*this) || maintenanceDue() || running()->account_) {
    return suspend(SuspendReason::yield);
  }
  beginSlice();
  activity_.switches.add();
}

[[gnu::noinline]] void Core::endSlice() noexcept {
  Fiber& self = *running();
  if (self.account_ && self.account_->overdrawnFor(self)) self.cancel(CancelReason::cpuQuota);
  SchedulingPolicy* driver = policy();
  if (!driver || scheduler_.stopping() || driver->sliceUsedUp()) yield();
}

// The fiber is at an arbitrary instruction, so nothing of the program's may run on it: no stop
// callback, and no `operator delete`.
void Core::preempt() noexcept {
  Fiber& self = *running();
  counters_.preemptions.add();
  if (self.account_ && !self.isRunaway()) {
    if (self.account_->overdrawnFor(self) && !self.hasStopToken())
      self.cancel(CancelReason::cpuQuota);
    const std::optional<CancelReason> reason = self.cancelReason();
    if (reason == CancelReason::cpuQuota || reason == CancelReason::timeQuota)
      self.preemptionsPastQuota_.fetch_add(1);
    if (self.isRunaway()) scheduler_.shares().countRunaways(1);
  }
  self.flags().set(SwitchFlags::preempted);
  suspend(SuspendReason::preempt);
  self.flags().clear(SwitchFlags::preempted);

  // It will probably overrun again, and the monitor would take up to two of its ticks to see that.
  Core& here = of(self);
  here.counters_.resumedAfterPreemption.add();
  if (scheduler_.hasRunnable(here))
    here.carrier_.preemptionTimer().request(here.activity_.switches.read());
}

void Core::callOnSystemStack(void (*call)(void*) noexcept, void* data) noexcept {
  systemCall_ = call;
  systemCallData_ = data;
  suspend(SuspendReason::systemStack);
}

[[gnu::flatten, gnu::noinline]] void Core::suspend(SuspendReason reason) noexcept {
  WEFT_ASSERT(isCurrent() && running());
  if (running()->flags().has(SwitchFlags::ownSignalMask)) [[unlikely]]
    return suspendWithOwnMask(reason);
  pickAndSwitch(reason);
}

[[gnu::noinline]] void Core::suspendWithOwnMask(SuspendReason reason) noexcept {
  const sigset_t own = *programSignalMask();
  const int pending = dropOwnSignalMask();
  pickAndSwitch(reason);
  setFibersSignalMask(&own);
  // The fiber may have seen the signal pending, and be about to wait for it.
  if (pending != 0 && reason == SuspendReason::preempt)
    systemCall(SYS_tgkill, getpid(), osThreadId(), pending);
}

void Core::pickAndSwitch(SuspendReason reason) noexcept {
  const bool needsSystemStack =
      reason >= SuspendReason::preempt || maintenanceDue() || running()->account_;
  switchSlow(needsSystemStack ? nullptr : pickNext(), reason);
}

void Core::switchFast(Fiber& self, Fiber& next, SuspendReason reason) noexcept {
  if (switcher_.sanitized()) [[unlikely]]
    next.acquireAsQueued();
  if (!next.flags().none() || next.core_ != this) [[unlikely]]
    return switchSlow(&next, reason);
  WEFT_ASSERT(!AdaptiveLock::anyHeldByCaller());
  activity_.switches.add();
  const std::uintptr_t message = reinterpret_cast<std::uintptr_t>(&self) |
                                 (reason == SuspendReason::yield ? fastYield : fastPark);
  finishSwitch(self,
               switcher_.switchTo(self.stack_->context, next.stack_->context, next.stack_->bytes(),
                                  ContextSwitcher::Leaving::forNow, message));
}

// A null `next` stands for the system stack, as it does in `jumpTo` and `finishSlowSwitch`.
[[gnu::flatten, gnu::noinline]] void Core::switchSlow(Fiber* next, SuspendReason reason) noexcept {
  Fiber& self = *running();
  if (next) next->acquireAsQueued();
  // The successor frees a fiber that has ended, and a preempted one may be inside `operator new`.
  const bool cannotFree =
      next && reason == SuspendReason::end && next->flags().has(SwitchFlags::preempted);
  if (next && (cannotFree || !prepareQuickly(*next))) {
    chosen_ = next;
    next = nullptr;
  }
  suspended_ = &self;
  reason_ = reason;
  finishSwitch(self, jumpTo(next, self.stack_->context, reason));
}

SwitchResult Core::jumpTo(Fiber* fiber, Context& from, SuspendReason reason) noexcept {
  using Leaving = ContextSwitcher::Leaving;
  WEFT_ASSERT(!AdaptiveLock::anyHeldByCaller());
  activity_.switches.add();
  if (fiber) chosen_ = fiber;
  return switcher_.switchTo(from, fiber ? fiber->stack_->context : systemContext_,
                            fiber ? fiber->stack_->bytes() : carrier_.systemStack(),
                            reason == SuspendReason::end ? Leaving::forGood : Leaving::forNow,
                            reinterpret_cast<std::uintptr_t>(this) | slowPath);
}

// Arriving in the next one

[[gnu::always_inline]] inline void Core::markSuspended(Fiber& fiber) noexcept {
  fiber.stack_->markSuspended(activity_.time.load(std::memory_order_relaxed),
                              activity_.switches.read());
}

[[gnu::always_inline]] inline void Core::finishSwitch(Fiber& self, SwitchResult result) noexcept {
  const std::uintptr_t path = result.message & pathMask;
  if (path == slowPath) [[unlikely]]
    return std::bit_cast<Core*>(result.message)->finishSlowSwitch(&self, result.stackPointer);

  Fiber& previous = *std::bit_cast<Fiber*>(result.message - path);
  Core& here = of(previous);
  previous.stack_->context.stackPointer = result.stackPointer;
  here.runningFiber.store(&self, std::memory_order_release);
  self.moveTo(FiberState::running);
  previous.moveTo(path == fastPark ? FiberState::parked : FiberState::runnable);
  here.markSuspended(previous);
  if (here.switcher_.sanitized()) [[unlikely]]
    previous.releaseAsQueued();
  if (path == fastPark) {
    if (!previous.publishParked()) return;
    previous.moveTo(FiberState::runnable);
  }
  here.runLog_.noteQueued(previous);
  here.queue_.pushBack(previous);
  here.notifyWorkAvailable();
}

[[gnu::flatten, gnu::noinline]] void Core::finishSlowSwitch(Fiber* self,
                                                            void* stackPointer) noexcept {
  WEFT_ASSERT(isCurrent());
  runningFiber.store(self, std::memory_order_release);
  Fiber* previous = std::exchange(suspended_, nullptr);
  (previous ? previous->stack_->context : systemContext_).stackPointer = stackPointer;
  if (previous) runLog_.noteEnd(*previous, reason_);
  if (self) {
    chosen_ = nullptr;
    if (self->started() && keepsSpare(*self)) pinnedFibers_.subtract();
    self->moveTo(FiberState::running);
    runLog_.noteBegin(*self);
  }
  if (!previous) return;

  StackGuards::leave(*previous->stack_);
  if (previous->account_ && reason_ != SuspendReason::systemStack) [[unlikely]]
    finder_.chargeTenant(reason_ == SuspendReason::yield);
  if (reason_ == SuspendReason::end) return reclaim(*previous);

  if (keepsSpare(*previous)) pinnedFibers_.add();
  if (reason_ == SuspendReason::preempt) finder_.notePreemption();
  const bool parks = reason_ == SuspendReason::park || reason_ == SuspendReason::hibernate;
  previous->moveTo(parks ? FiberState::parked : FiberState::runnable);
  if (previous->flags().has(SwitchFlags::trimmed)) {
    previous->setTrimmed(false);
    counters_.untrimmed.add();
  }
  markSuspended(*previous);
  if (reason_ == SuspendReason::hibernate) [[unlikely]]
    scheduler_.hibernation().freezeNow(*previous);
  previous->releaseAsQueued();
  if (reason_ == SuspendReason::systemStack) {
    systemCall_(systemCallData_);
    chosen_ = previous;
  } else if (!parks) {
    push(*previous, Placement::last);
  } else if (previous->publishParked()) {
    resumeFiber(*previous, Placement::last);
  }
}

bool Core::keepsSpare(const Fiber& fiber) const noexcept {
  return isSpare() && (fiber.flags().pinned() || !scheduler_.settings().migrate);
}

Stack& Core::takeStack(Fiber& ended) noexcept {
  ended.moveTo(FiberState::ended);
  if (ended.isRunaway()) [[unlikely]]
    scheduler_.shares().countRunaways(-1);
  if (!ended.flags().has(SwitchFlags::trimmed)) {
    ended.setTrimmed(true);
    counters_.untrimmed.subtract();
  }
  Stack& stack = *std::exchange(ended.stack_, nullptr);
  stack.epoch.store(0, std::memory_order_relaxed);
  stack.owner.store(nullptr, std::memory_order_release);  // See `ReclaimGuard`.
  counters_.ends.add();
  return stack;
}

void Core::reclaim(Fiber& ended) noexcept {
  Stack& stack = takeStack(ended);
  stack.context.threadPointer.copyOf(weftThread).fiber = nullptr;
  switcher_.destroy(stack.context, stack.bytes());
  if (Fiber* next = stacks_.giveBack(stack)) push(*next, Placement::last);
  ended.retire();
}

// Making a queued fiber ready to be switched to

// Makes the fiber's own storage lead to this carrier.
void Core::adopt(Fiber& fiber) noexcept {
  const glibc::ThreadPointer thread = fiber.stack_->context.threadPointer;
  ThreadHead& head = thread.copyOf(weftThread);
  head.fiber = &fiber;
  head.carrier = this;
  head.toOsThread =
      static_cast<glibc::Offset>(systemContext_.threadPointer.address() - thread.address());
  fiber.core_ = this;
}

void Core::assignStack(Fiber& fiber, Stack& stack) noexcept {
  stack.owner.store(&fiber, std::memory_order_release);
  if (const SchedulingPolicy* driver = policy()) [[unlikely]]
    stack.epoch.store(driver->epoch());
  fiber.stack_ = &stack;
  adopt(fiber);
  stack.context.threadPointer.copyOf(weftThread).criticalDepth = 1;  // Until its body runs.
  fiber.setTrimmed(true);
  if (stack.guard.load() != Stack::Guard::permanent) fiber.flags().set(SwitchFlags::movableGuard);
}

void Core::giveStack(Fiber& fiber, Stack& stack) noexcept {
  assignStack(fiber, stack);
  switcher_.create(stack.context, stack.bytes(), fiber.name().c_str());
}

// Returns false, having changed nothing, if it would take more than a few instructions.
bool Core::prepareQuickly(Fiber& fiber) noexcept {
  fiber.acquireAsQueued();
  if (fiber.core_) {
    if (!StackGuards::tryEnter(*fiber.stack_)) return false;
    if (fiber.core_ != this) migrateHere(fiber);
    return true;
  }
  Stack* stack = stacks_.takeQuickly(fiber);
  if (stack) giveStack(fiber, *stack);
  return stack != nullptr;
}

// Returns false if the fiber has been passed on, and is no longer the caller's.
bool Core::prepare(Fiber& fiber) noexcept {
  if (prepareQuickly(fiber)) return true;
  if (!fiber.core_) {
    Stack* stack = stacks_.take(fiber);
    if (stack) giveStack(fiber, *stack);
    return stack != nullptr;
  }
  if (fiber.hibernates()) scheduler_.hibernation().thaw(*fiber.stack_);
  if (fiber.core_ != this) migrateHere(fiber);
  stacks_.guard(*fiber.stack_);
  return true;
}

// A fiber that is passed on may end elsewhere at once, and its account is still to be charged.
bool Core::prepareTenantFiber(Fiber& fiber) noexcept {
  if (prepareQuickly(fiber)) return true;
  Account& account = *fiber.account_;
  account.retainAccount();
  const bool prepared = prepare(fiber);
  if (!prepared) finder_.chargeTenant(false);
  account.releaseAccount();
  return prepared;
}

void Core::migrateHere(Fiber& fiber) noexcept {
  WEFT_ASSERT(!fiber.flags().pinned());
  counters_.migrations.add();
  adopt(fiber);
}

// Queueing, and telling idle carriers of work

void Core::pushSpawned(Fiber& fiber) noexcept {
  WEFT_ASSERT(isCurrent() && !fiber.started() && !fiber.account_);
  runLog_.noteQueued(fiber);
  if (!queue_.pushSpawned(fiber)) sliceExpired.store(true, std::memory_order_relaxed);
  if (running()) notifyWorkAvailable();
}

// On its system stack the carrier notifies others once, when it has chosen a fiber for itself.
[[gnu::flatten, gnu::noinline]] void Core::push(Fiber& fiber, Placement placement) noexcept {
  WEFT_ASSERT(isCurrent());
  WEFT_ASSERT(fiber.state() == FiberState::created || fiber.state() == FiberState::runnable);
  runLog_.noteQueued(fiber);
  CoreShared* home = scheduler_.affinityOf(fiber);
  if (fiber.account_) [[unlikely]] {
    if (running() || home) return scheduler_.sendToTenant(fiber, home);
    return scheduler_.shares().push(fiber, nullptr);
  }
  if (home == this) {
    queue_.pushOwnAffine(fiber);
    if (stuck()) scheduler_.notifyHome(*this);
    return;
  }
  if (home) return scheduler_.sendAffine(fiber, *home);

  if (fiber.flags().has(SwitchFlags::preempted) && !preemptsEarly()) [[unlikely]] {
    queue_.pushPreempted(fiber);
  } else if (running() && placement == Placement::next) {
    queue_.pushNext(fiber);
    if (!hasWorkToShare()) return;
  } else {
    queue_.pushBack(fiber);
  }
  if (running()) notifyWorkAvailable();
}

// In the tests' mode, fibers have not overrun, and would get next to no time behind the others. A
// few go there all the same.
bool Core::preemptsEarly() noexcept {
  return carrier_.preemptionTimer().frequent() && counters_.preemptions.read() % 1024 != 0;
}

void Core::notifyWorkAvailable() noexcept {
  std::atomic_signal_fence(std::memory_order_seq_cst);  // Pairs with `admitThieves`.
  if (!alone_.load(std::memory_order_relaxed) && !stealsBackedOff())
    scheduler_.idle().notifyWorkAvailable(index_);
}

[[gnu::noinline]] void Core::offerWork() noexcept {
  if (hasWorkToShare() || scheduler_.shares().hasMovable())
    scheduler_.idle().notifyWorkAvailable(index_);
}

}  // namespace weft::detail
