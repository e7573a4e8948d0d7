#include "sched/src/fiber/dispatch.hpp"

#include "core.hpp"
#include "sched/src/base/thread_local.hpp"
#include "scheduler.hpp"

namespace weft::detail {
namespace {

// The carrier is in a call of `runOnSystemStack`. Only it and its signal handlers use this.
WEFT_THREAD_LOCAL volatile bool inCallForFiber = false;

}  // namespace

bool mayHaveInterruptedRuntime() noexcept {
  return CriticalSection::active() ||
         (CarrierHead::current() && !Fiber::current() && !inCallForFiber);
}

void resumeFiber(Fiber& fiber, Placement placement) noexcept {
  if (builtWithTsan) fiber.acquireAsQueued();
  fiber.moveTo(FiberState::runnable);
  Scheduler::enqueue(fiber, placement);
}

void DeferredWake::defer(Wake wake) noexcept {
  if (Scheduler* scheduler = Scheduler::ifStarted()) scheduler->delay().defer(*this, wake);
}

namespace {

// Under `withTimeout` the deadline may be that one's, which is on the steady clock.
void armTimeout(Fiber& self, Deadline deadline, Core& core) noexcept {
  DelayScheduler& delay = core.scheduler().delay();
  Timer& timer = self.timeout();
  if (timer.wallDue() && !self.cancelState().waitIsLimited()) [[unlikely]]
    return delay.arm(timer, *timer.wallDue());
  timer.setWallDue(std::nullopt);
  delay.arm(timer, deadline.when(), core.ordinaryIndex());
}

}  // namespace

void parkFiber(Fiber& self, Deadline deadline) noexcept {
  const CriticalSection onOneCarrier;
  Core& core = Core::of(self);
  DelayScheduler& delay = core.scheduler().delay();
  if (!deadline.never()) armTimeout(self, deadline, core);
  self.setWaitHasDeadline(!deadline.never());
  // A sleep that is known to be long need not wait to be found so.
  const bool hibernatesNow =
      self.hibernationAllowed() && self.waitReason() == WaitReason::sleep &&
      deadline.when() - Clock::now() >= Hibernation::longRest - std::chrono::milliseconds(10);
  if (hibernatesNow) [[unlikely]] {
    core.suspend(SuspendReason::hibernate);
  } else {
    core.park();
  }
  if (!deadline.never() && self.outcome() != WaitOutcome::timedOut) delay.disarm(self.timeout());
}

void yieldFiber() noexcept {
  const CriticalSection onOneCarrier;
  Core::current()->yield();
}

void endSlice() noexcept {
  const CriticalSection onOneCarrier;
  Core::current()->endSlice();
}

void setOwnSignalMask(const sigset_t& mask) noexcept {
  const CriticalSection onOneCarrier;
  const bool own = !isProgramsSignalMask(mask);
  Fiber::current()->flags().set(SwitchFlags::ownSignalMask, own);
  setFibersSignalMask(own ? &mask : nullptr);
}

[[gnu::noinline]] void runOnSystemStack(void (*call)(void*) noexcept, void* data) noexcept {
  const Fiber* fiber = Fiber::current();
  if (!fiber) return call(data);
  const CriticalSection onOneCarrier;
  std::pair wanted(call, data);
  Core::of(*fiber).callOnSystemStack(
      [](void* passed) noexcept {
        const auto [function, argument] = *static_cast<decltype(wanted)*>(passed);
        inCallForFiber = true;
        function(argument);
        inCallForFiber = false;
      },
      &wanted);
}

}  // namespace weft::detail
