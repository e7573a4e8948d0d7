#include "sched/src/fiber/dispatch.hpp"

#include "core.hpp"
#include "scheduler.hpp"

namespace weft::detail {

void resumeFiber(Fiber& fiber, Placement placement) noexcept {
  if (builtWithTsan) fiber.acquireAsQueued();
  fiber.moveTo(FiberState::runnable);
  Scheduler::enqueue(fiber, placement);
}

void parkFiber(Fiber& self, Deadline deadline) noexcept {
  const CriticalSection onOneCarrier;
  Core& core = Core::of(self);
  DelayScheduler& delay = core.scheduler().delay();
  if (!deadline.never()) delay.arm(self.timeout(), deadline.when(), core.ordinaryIndex());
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
  Core::of(*fiber).callOnSystemStack(call, data);
}

}  // namespace weft::detail
