#include "preemption.hpp"

#include <csignal>

#include "core.hpp"
#include "sched/src/base/errno_guard.hpp"
#include "sched/src/context/signal_frame.hpp"
#include "sched/src/glibc/loader_lock.hpp"
#include "sched/src/glibc/whole_process.hpp"
#include "scheduler.hpp"

namespace weft::detail {
namespace {

constinit std::atomic<SafePlaceTest> isSafePlace{nullptr};

// The handler has begun a critical section for it.
void yieldFromSignal(ucontext_t& interrupted) noexcept {
  {
    const ErrnoGuard keepErrno;
    Core::current()->preempt();
  }
  // Returning from the signal sets the alternate stack, which must be the present carrier's, and
  // the mask, which lets the next signal in.
  const std::uint64_t own = std::uint64_t{1} << (glibc::setIdSignal - 1);
  systemCall(SYS_rt_sigprocmask, SIG_BLOCK, &own, nullptr, sizeof own);
  systemCall(SYS_sigaltstack, nullptr, &interrupted.uc_stack);
  CriticalSection::leave();
}

// Another mask means a signal handler, or code that has something to do with this very OS thread.
bool mayPreempt(const Fiber& fiber, const SignalFrame& frame) noexcept {
  return fiber.parks() && frame.signalMask() == expectedSignalMask() &&
         isSafePlace.load()(frame.instruction()) && !LoaderLock::anyHeldByCaller();
}

// Returns false if the running fiber is at an unsafe place.
bool tryToPreempt(SignalFrame frame) noexcept {
  const Fiber* fiber = Fiber::current();
  if (!fiber) return true;
  const bool inRuntime = CriticalSection::active();
  CriticalSection::enter();
  if (!inRuntime && mayPreempt(*fiber, frame) &&
      frame.divert(fiber->stack()->bytes(), yieldFromSignal))
    return true;
  CriticalSection::leave();
  return false;
}

void onTimer(siginfo_t& information, ucontext_t& context, const void* restorer) noexcept {
  auto& timer = *static_cast<PreemptionTimer*>(information.si_value.sival_ptr);
  const std::uint64_t requested = timer.fired();
  // The carrier may be starting, or be on a context that it has only borrowed.
  auto* core = static_cast<CoreShared*>(CarrierHead::current());
  if (!core || &core->carrier().preemptionTimer() != &timer) return timer.request(requested);
  const bool wanted = (timer.frequent() || requested == core->activity().switches.read()) &&
                      !core->scheduler().hasPolicy() && !core->scheduler().spares().scarce();
  const bool declined = wanted && !tryToPreempt({information, context, restorer});
  if (declined || timer.frequent()) timer.request(requested);
}

}  // namespace

void allowPreemption(SafePlaceTest test) noexcept { isSafePlace.store(test); }

void installPreemptionHandler() noexcept { glibc::wrapSetIdHandler(onTimer); }

void PreemptionTimer::create() noexcept {
  if (!isSafePlace.load() || !glibc::setIdHandlerIsWrapped()) return;
  const long interval = weftPreemptionInterval ? weftPreemptionInterval() : 0;
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_value.sival_ptr = this;
  event.sigev_signo = glibc::setIdSignal;
  event._sigev_un._tid = osThreadId();
  int id = -1;
  if (systemCall(SYS_timer_create, interval > 0 ? CLOCK_MONOTONIC : CLOCK_THREAD_CPUTIME_ID, &event,
                 &id) != 0)
    return;
  testInterval_.store(std::max(interval, 0L));
  armed_.store(false);
  id_.store(id);
  if (frequent()) request(0);
}

void PreemptionTimer::destroy() noexcept {
  if (const int id = id_.exchange(-1); id >= 0) systemCall(SYS_timer_delete, id);
}

void PreemptionTimer::request(std::uint64_t switches) noexcept {
  requested_.store(switches);
  const int id = id_.load();
  if (id < 0 || armed_.load() || armed_.exchange(true)) return;
  // On a CPU clock, one nanosecond means the next tick.
  const long delay = frequent() ? testInterval_.load() << (timesArmed_.fetch_add(1) % 4) : 1;
  const itimerspec soon{.it_interval = {}, .it_value = {0, delay}};
  systemCall(SYS_timer_settime, id, 0, &soon, nullptr);
}

std::uint64_t PreemptionTimer::fired() noexcept {
  armed_.store(false);
  return requested_.load();
}

}  // namespace weft::detail
