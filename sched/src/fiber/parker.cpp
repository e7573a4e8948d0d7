#include "parker.hpp"

#include "sched/src/base/opaque.hpp"
#include "sched/src/process/lifecycle.hpp"
#include "sched/src/scheduler/carrier.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {
namespace {

WEFT_THREAD_LOCAL Parker threadParker{false};

WEFT_OPAQUE Parker& ordinaryThreadParker() noexcept { return threadParker; }

// An ordinary thread waits in real time, for as long as the deadline is away.
RealTime realLimit(Deadline deadline) noexcept {
  if (deadline.never()) return RealTime::max();
  const Duration remaining = deadline.when() - Clock::now();
  const RealTime now = RealClock::now();
  return now + std::min(remaining.nanoseconds(), RealTime::max() - now);
}

}  // namespace

const char* toString(WaitReason reason) noexcept {
  switch (reason) {
    case WaitReason::sleep:
      return "the end of a sleep";
    case WaitReason::join:
      return "a thread or task to end";
    case WaitReason::executor:
      return "an executor";
    case WaitReason::mutex:
      return "a mutex";
    case WaitReason::standardMutex:
      return "a standard mutex";
    case WaitReason::condition:
      return "a condition variable";
    case WaitReason::semaphore:
      return "a semaphore";
    case WaitReason::latch:
      return "a latch";
    case WaitReason::send:
      return "room in a channel";
    case WaitReason::receive:
      return "an item from a channel";
    case WaitReason::select:
      return "a select";
    case WaitReason::waitGroup:
      return "a wait group";
    case WaitReason::barrier:
      return "a barrier";
    case WaitReason::promise:
      return "a promise";
    case WaitReason::socket:
    case WaitReason::batch:
      return "a socket";
    case WaitReason::descriptor:
      return "a descriptor";
    case WaitReason::file:
      return "a file";
    case WaitReason::futex:
      return "a standard future, latch, semaphore, atomic or static initialiser";
    case WaitReason::once:
      return "a call_once";
    case WaitReason::blocking:
      return "a blocking call";
  }
  return "something";
}

Parker& Parker::current() noexcept {
  Fiber* fiber = Fiber::current();
  return fiber ? *fiber : ordinaryThreadParker();
}

Parker& Parker::enterWait() {
  Fiber* fiber = Fiber::current();
  if (fiber) {
    fiber->carrier().giveWayIfDue();
  } else {
    lifecycle::refuseInForkedChild();
  }
  Parker& self = fiber ? *fiber : ordinaryThreadParker();
  if (self.mustStop()) [[unlikely]]
    self.throwCancelled();
  return self;
}

Fiber* Parker::fiber() noexcept { return isFiber_ ? static_cast<Fiber*>(this) : nullptr; }

int Parker::uncaughtExceptions() const noexcept {
  if (!isFiber_) return std::uncaught_exceptions();
  return static_cast<const Fiber&>(*this).carrier().uncaughtExceptions();
}

TimeLimit* Parker::limitInForce() const noexcept {
  const bool inForce =
      limit_ && limit_->shields_ == shields_ && limit_->uncaught_ == uncaughtExceptions();
  return inForce ? limit_ : nullptr;
}

[[gnu::noinline]] bool Parker::outOfTime() const noexcept {
  TimeLimit* limit = limitInForce();
  return limit && limit->expired();
}

std::optional<CancelReason> Parker::cancelReason() const noexcept {
  const std::uint32_t code = (state_.load() & cancelMask) >> cancelShift;
  if (code == 0) return std::nullopt;
  tsanAcquireIfUninstrumented(const_cast<Parker*>(this));
  return static_cast<CancelReason>(code - 1);
}

[[gnu::noinline]] void Parker::throwCancelled() const {
  throw Cancelled(cancelledAndExposed() ? *cancelReason() : CancelReason::timeQuota);
}

WaitOutcome Parker::outcome() const noexcept {
  return static_cast<WaitOutcome>((state_.load() & outcomeMask) >> outcomeShift);
}

WaitTicket Parker::arm(WaitReason reason, Cancellable mayCancel, const void* awaited) noexcept {
  reason_.store(reason, std::memory_order_relaxed);
  awaited_.store(awaited, std::memory_order_relaxed);
  const bool exposed = mayCancel == Cancellable::yes && isFiber_ && !shielded();
  limited_ = mayCancel == Cancellable::yes && limitInForce();
  std::uint32_t state = state_.load();
  std::uint32_t armed = 0;
  do {
    armed =
        ((state & (ticketMask | cancelMask)) + ticketStep) | open | (parks() ? 0U : blocksThread);
    if (exposed) armed |= cancellable;
    if (exposed && (state & cancelMask)) armed = closed(armed, WaitOutcome::cancelled) | delivered;
  } while (!state_.compare_exchange_weak(state, armed));
  return static_cast<WaitTicket>(armed & ticketMask);
}

bool Parker::claimTimeout() noexcept {
  std::uint32_t state = state_.load();
  while (state & open) {
    if (state_.compare_exchange_weak(state, closed(state, WaitOutcome::timedOut))) return true;
  }
  return false;
}

bool Parker::timeOut() noexcept {
  if (!claimTimeout()) return false;
  deliver(Placement::last);
  return true;
}

std::optional<Parker::Rest> Parker::hold() noexcept {
  std::uint32_t state = state_.load();
  while ((state & (open | parked | blocksThread)) == (open | parked)) {
    if (!state_.compare_exchange_weak(state, state & ~parked)) continue;
    fiber()->acquireAsQueued();
    quickOn_ = 0;
    return state & mayHibernate ? Rest::mayHibernate : Rest::keepsStack;
  }
  return std::nullopt;
}

void Parker::allowResume() noexcept {
  fiber()->releaseAsQueued();
  if (publishParked()) Scheduler::resume(*fiber(), Placement::last);
}

Parker::Marked Parker::markCancelled(CancelReason reason) noexcept {
  tsanReleaseIfUninstrumented(this);
  std::uint32_t state = state_.load();
  while (!(state & cancelMask)) {
    const bool endsWait = (state & open) && (state & cancellable);
    const std::uint32_t marked = state | (static_cast<std::uint32_t>(reason) + 1) << cancelShift;
    if (state_.compare_exchange_weak(state,
                                     endsWait ? closed(marked, WaitOutcome::cancelled) : marked)) {
      return endsWait ? Marked::nowAndClaimed : Marked::now;
    }
  }
  return Marked::before;
}

void Parker::deliver(Placement placement) noexcept {
  tsanReleaseIfUninstrumented(this);
  // Once `delivered` is set on a waiter that has not parked, this object may be gone.
  const std::uint32_t state = state_.load();
  raceWindow();
  if (!(state & blocksThread)) {
    if ((state & parked) || (state_.fetch_or(delivered) & parked)) {
      Scheduler::resume(static_cast<Fiber&>(*this), placement);
    }
  } else if (state_.fetch_or(delivered) & parked) {
    futexWake(&state_);
  }
}

WaitOutcome Parker::park(Deadline deadline) noexcept {
  const bool cutShort =
      limited_ && (deadline.when() >= limit_->deadline_.when() || limit_->expired());
  if (cutShort) [[unlikely]]
    deadline = limit_->expired_ ? Clock::time_point() : limit_->deadline_.when();
  const WaitOutcome result = parkUntil(deadline);
  if (!cutShort || result != WaitOutcome::timedOut) [[likely]]
    return result;
  limit_->expired_ = true;
  return WaitOutcome::cancelled;
}

WaitOutcome Parker::parkUntil(Deadline deadline) noexcept {
  raceWindow();
  if (!(state_.load() & delivered) && !(deadline.passed() && claimTimeout())) {
    if (parks()) {
      parkFiber(deadline);
    } else {
      parkThread(deadline);
    }
  }
  tsanAcquireIfUninstrumented(this);
  return outcome();
}

void Parker::parkFiber(Deadline deadline) noexcept {
  Fiber& self = *fiber();
  Carrier& carrier = self.carrier();
  DelayScheduler& delay = carrier.scheduler().delay();
  if (!deadline.never()) delay.arm(self.timeout(), deadline.when(), carrier.index());
  self.setWaitHasDeadline(!deadline.never());
  // A sleep that is known to be long need not wait to be found so.
  const bool freezes =
      hibernates_ && waitReason() == WaitReason::sleep && (state_.load() & mayHibernate) &&
      deadline.when() - Clock::now() >= Hibernation::longRest - std::chrono::milliseconds(10);
  freezes ? carrier.suspend(SuspendReason::hibernate) : carrier.park();
  if (!deadline.never() && outcome() != WaitOutcome::timedOut) delay.disarm(self.timeout());
}

[[gnu::noinline]] void Parker::parkThread(Deadline deadline) noexcept {
  RealTime limit = realLimit(deadline);
  const lifecycle::ThreadWait wait(waitReason());
  const RealTime patience = wait.endOfPatience();
  for (std::uint32_t state = state_.fetch_or(parked) | parked; !(state & delivered);
       state = state_.load()) {
    const RealTime now = RealClock::now();
    if (now >= limit) {
      if (claimTimeout()) return;
      limit = RealTime::max();  // A waker has claimed it, and is about to deliver.
    }
    if (now >= patience) lifecycle::leaveNow();
    futexWait(state_, state, std::min(limit, patience));
  }
}

}  // namespace weft::detail
