#include "preemption.hpp"

#include <csignal>

#include "core.hpp"
#include "sched/src/base/errno_guard.hpp"
#include "sched/src/context/signal_frame.hpp"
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
  // Returning from the signal sets the alternate stack, which must be the present carrier's, and the
  // mask, which lets the next signal in.
  const std::uint64_t own = std::uint64_t{1} << (glibc::setIdSignal - 1);
  systemCall(SYS_rt_sigprocmask, SIG_BLOCK, &own, nullptr, sizeof own);
  systemCall(SYS_sigaltstack, nullptr, &interrupted.uc_stack);
  CriticalSection::leave();
}

// Another mask means a signal handler, or code that has something to do with this very OS thread.
bool mayPreempt(const Fiber& fiber, const SignalFrame& frame) noexcept {
  return fiber.parks() && frame.signalMask() == expectedSignalMask() &&
         isSafePlace.load()(frame.instruction());
}

void onTimer(siginfo_t& information, ucontext_t& context, const void* restorer) noexcept {
  auto* core = static_cast<CoreShared*>(CarrierHead::current());
  if (!core) return;
  const std::uint64_t switches = core->activity().switches.read();
  if (!core->carrier().preemptionTimer().fired(switches) || core->scheduler().hasPolicy()) return;
  const Fiber* fiber = Fiber::current();
  if (!fiber) return;

  const bool inRuntime = CriticalSection::active();
  CriticalSection::enter();
  SignalFrame frame(information, context, restorer);
  if (!inRuntime && mayPreempt(*fiber, frame) && frame.divert(fiber->stack()->bytes(), yieldFromSignal))
    return;
  CriticalSection::leave();
  core->carrier().preemptionTimer().request(switches);
}

}  // namespace

void allowPreemption(SafePlaceTest test) noexcept { isSafePlace.store(test); }

void installPreemptionHandler() noexcept { glibc::wrapSetIdHandler(onTimer); }

void PreemptionTimer::create() noexcept {
  if (!isSafePlace.load() || !glibc::setIdHandlerIsWrapped()) return;
  const long interval = weftPreemptionInterval ? weftPreemptionInterval() : 0;
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = glibc::setIdSignal;
  event._sigev_un._tid = osThreadId();
  int id = -1;
  if (systemCall(SYS_timer_create, interval > 0 ? CLOCK_MONOTONIC : CLOCK_THREAD_CPUTIME_ID, &event, &id) != 0) return;
  periodic_.store(interval > 0);
  armed_.store(interval > 0);
  id_.store(id);
  const itimerspec period{.it_interval = {0, interval}, .it_value = {0, interval}};
  if (interval > 0) systemCall(SYS_timer_settime, id, 0, &period, nullptr);
}

void PreemptionTimer::destroy() noexcept {
  if (const int id = id_.exchange(-1); id >= 0) systemCall(SYS_timer_delete, id);
}

void PreemptionTimer::request(std::uint64_t switches) noexcept {
  requested_.store(switches);
  const int id = id_.load();
  if (id < 0 || armed_.load() || armed_.exchange(true)) return;
  const itimerspec atNextTick{.it_interval = {}, .it_value = {0, 1}};
  systemCall(SYS_timer_settime, id, 0, &atNextTick, nullptr);
}

bool PreemptionTimer::fired(std::uint64_t switches) noexcept {
  if (periodic_.load()) return true;
  armed_.store(false);
  return requested_.load() == switches;
}

}  // namespace weft::detail
