#include "parker.hpp"

#include <algorithm>

#include "fiber.hpp"
#include "sched/src/base/thread_local.hpp"
#include "sched/src/glibc/handles.hpp"
#include "sched/src/process/lifecycle.hpp"
#include "wait_note.hpp"

namespace weft::detail {
namespace {

WEFT_THREAD_LOCAL Parker threadParker{0};

Parker& ordinaryThreadParker() noexcept { return threadParker; }

// An ordinary thread waits in real time, for as long as the deadline is away.
RealTime realLimit(Deadline deadline) noexcept {
  if (deadline.never()) return RealTime::max();
  const Duration remaining = deadline.when() - Clock::now();
  const RealTime now = RealClock::now();
  return now + std::min(remaining.nanoseconds(), RealTime::max() - now);
}

}  // namespace

Parker& Parker::current() noexcept {
  Fiber* fiber = Fiber::current();
  return fiber ? *fiber : ordinaryThreadParker();
}

Parker& Parker::enterWait() {
  Parker* fiber = ofCurrentFiber();
  if (fiber) {
    yieldIfSliceExpired();
  } else {
    lifecycle::refuseInForkedChild();
  }
  Parker& self = fiber ? *fiber : ordinaryThreadParker();
  if (self.mustStop()) [[unlikely]]
    self.throwCancelled();
  return self;
}

std::uint64_t Parker::idOfCaller() noexcept {
  const Parker* fiber = ofCurrentFiber();
  return fiber ? fiber->id() : idOfOsThread(glibc::kernelIdOf(pthread_self()));
}

Fiber* Parker::fiber() noexcept { return isFiber() ? static_cast<Fiber*>(this) : nullptr; }

std::optional<CancelReason> Parker::cancelReason() const noexcept {
  const std::uint32_t code = (state_.load() & cancelMask) >> cancelShift;
  if (code == 0) return std::nullopt;
  tsanAcquireIfUninstrumented(const_cast<Parker*>(this));
  return static_cast<CancelReason>(code - 1);
}

CancelReason Parker::stopReason() const noexcept {
  return cancelledAndExposed() ? *cancelReason() : CancelReason::timeQuota;
}

[[gnu::noinline]] void Parker::throwCancelled() const { throw Cancelled(stopReason()); }

Deadline Parker::deadline() noexcept {
  const Deadline limit = cancelState_.limitDeadline();
  if (!isFiber() || cancelState_.shielded()) return limit;
  return std::min(limit.when(), fiber()->expiry().when());
}

WaitOutcome Parker::outcome() const noexcept {
  return static_cast<WaitOutcome>((state_.load() & outcomeMask) >> outcomeShift);
}

WaitTicket Parker::arm(WaitReason reason, Cancellable mayCancel, const void* awaited) noexcept {
  WEFT_ASSERT(this == &current());
  reason_.store(reason, std::memory_order_relaxed);
  awaited_.store(awaited, std::memory_order_relaxed);
  const bool exposed = mayCancel == Cancellable::yes && isFiber() && !cancelState_.shielded();
  cancelState_.beginWait(mayCancel == Cancellable::yes);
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

std::optional<Parker::Rest> Parker::blockResume() noexcept {
  std::uint32_t state = state_.load();
  while ((state & (open | parked | blocksThread)) == (open | parked)) {
    if (!state_.compare_exchange_weak(state, state & ~parked)) continue;
    fiber()->acquireAsQueued();

    return state & mayHibernate ? Rest::mayHibernate : Rest::keepsStack;
  }
  return std::nullopt;
}

void Parker::allowResume() noexcept {
  fiber()->releaseAsQueued();
  if (publishParked()) resumeFiber(*fiber(), Placement::last);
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
  WEFT_ASSERT(!(state & (open | delivered)));
  raceWindow();
  if (!(state & blocksThread)) {
    if ((state & parked) || (state_.fetch_or(delivered) & parked)) {
      resumeFiber(static_cast<Fiber&>(*this), placement);
    }
  } else if (state_.fetch_or(delivered) & parked) {
    futexWake(&state_);
  }
}

WaitOutcome Parker::park(Deadline deadline) noexcept {
  WEFT_ASSERT(this == &current());
  const bool shortened = cancelState_.shorten(deadline);
  raceWindow();
  if (!(state_.load() & delivered) && !(deadline.passed() && claimTimeout())) {
    if (parks()) {
      parkFiber(static_cast<Fiber&>(*this), deadline);
    } else {
      blockThread(deadline);
    }
  }
  tsanAcquireIfUninstrumented(this);
  // `deliver` writes the word after its release.
  if (builtWithTsan) tsanAcquireIfUninstrumented(&state_);
  const WaitOutcome result = outcome();
  if (!shortened || result != WaitOutcome::timedOut) [[likely]]
    return result;
  cancelState_.expireLimit();
  return WaitOutcome::cancelled;
}

[[gnu::noinline]] void Parker::blockThread(Deadline deadline) noexcept {
  RealTime limit = realLimit(deadline);
  const WaitReason reason = waitReason();
  const WaitNote note(reason, awaited(), Endless{deadline.never()});
  const bool forKernel = reason == WaitReason::sleep || reason == WaitReason::socket ||
                         reason == WaitReason::descriptor || reason == WaitReason::file ||
                         reason == WaitReason::blocking;
  const lifecycle::ExitWait wait(forKernel ? lifecycle::NeedsFibers::perhaps
                                           : lifecycle::NeedsFibers::yes);
  for (std::uint32_t state = state_.fetch_or(parked) | parked; !(state & delivered);
       state = state_.load()) {
    if (RealClock::now() >= limit) {
      if (claimTimeout()) return;
      limit = RealTime::max();  // A waker has claimed it, and is about to deliver.
    }

    futexWait(state_, state, limit);
  }
}

}  // namespace weft::detail
