#include "exit_pause.hpp"

#include <algorithm>
#include <ctime>
#include <mutex>

#include "sched/src/base/errno_guard.hpp"
#include "sched/src/base/kernel.hpp"
#include "sched/src/process/lifecycle.hpp"
#include "sched/src/process/proc.hpp"
#include "sched/src/sync/write_gate.hpp"
#include "stack_roots.hpp"

namespace weft::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto timeBetweenLooks = 2ms;
// Destructors that sleep for less, or join an ordinary thread, need no virtual thread.
constexpr auto maxTimeAsleep = 100ms;
// Beyond this the exiting thread may be spinning, or each of its many waits costs it a pause.
constexpr auto maxTimePaused = 2s;
// For a thread that cannot be preempted. It counts both in real time and in the process's CPU time.
constexpr auto maxTimeToStop = 100ms;
constexpr auto maxTimeForWrites = 500ms;

// A hint. It is '?' where /proc cannot be read.
char kernelStateOf(pid_t thread) noexcept {
  return proc::statusOf(thread).value_or(proc::ThreadStatus()).state;
}

}  // namespace

void ExitPause::beginWait(bool needsFibers) noexcept {
  ++waits_;
  if (!needsFibers) return;
  const LockGuard held(lock_);
  resume();
}

void ExitPause::endWait() noexcept {
  if (waits_ == 1) pause();
  --waits_;
}

void ExitPause::resume() noexcept {
  if (!std::exchange(paused_, false)) return;
  write_gate::open();
  scheduler_.resume();
}

void ExitPause::pause() noexcept {
  const ErrnoGuard keepErrno;
  UniqueLock held(lock_);
  if (paused_ || timePaused_ >= maxTimePaused) return;
  held.unlock();

  const RealTime began = RealClock::now();
  stopCarriers();
  letWritesFinish(began + maxTimeForWrites);
  showStacksToLeakSanitizer(scheduler_.stacks());

  held.lock();
  paused_ = true;
  lastLook_ = RealClock::now();
  timePaused_ += lastLook_ - began;
  held.unlock();
  scheduler_.delay().wake();
}

// A thread that is blocked in the kernel needs no waiting for, unless that is for a disk.
void ExitPause::stopCarriers() noexcept {
  const RealTime began = RealClock::now();
  const std::chrono::nanoseconds cpuBefore = cpuTimeOn(CLOCK_PROCESS_CPUTIME_ID);
  scheduler_.beginStop();
  for (RealTime asleepSince = RealTime::max();;) {
    const std::uint32_t stops = scheduler_.stopCount();
    const Stragglers worst = stragglers();
    const RealTime now = RealClock::now();
    // One look is not enough, however late it comes: it may have caught a short wait for a lock.
    asleepSince = worst == Stragglers::asleep ? std::min(asleepSince, now) : RealTime::max();
    if (worst == Stragglers::none || now - 2 * timeBetweenLooks >= asleepSince) return;
    if (now - began >= maxTimeToStop &&
        (worst == Stragglers::unknown ||
         cpuTimeOn(CLOCK_PROCESS_CPUTIME_ID) - cpuBefore >= maxTimeToStop))
      return;
    scheduler_.awaitStopAfter(stops, now + timeBetweenLooks);
  }
}

ExitPause::Stragglers ExitPause::stragglers() noexcept {
  Stragglers worst = Stragglers::none;
  const auto add = [&worst, self = osThreadId()](pid_t thread) {
    if (thread == self || worst == Stragglers::running) return;
    const char state = thread == 0 ? 'R' : kernelStateOf(thread);  // Zero while it starts.
    worst = std::max(worst, state == 'R'   ? Stragglers::running
                            : state == 'S' ? Stragglers::asleep
                                           : Stragglers::unknown);
  };
  // A spare that is made after this sees the stop before it runs anything.
  for (std::size_t i = 0; i < scheduler_.coresMade(); ++i) {
    CoreShared& core = scheduler_.core(i);
    if (!core.stopped() && scheduler_.spares().inService(core)) {
      // Such a lock's holder has only lost its CPU, so the carrier will go on. Relaxed: a hint.
      if (core.waitsForLock.load(std::memory_order_relaxed)) worst = Stragglers::running;
      add(core.carrier().osThread());
    }
    tsanAcquireIfUninstrumented(&core);
  }
  for (const pid_t thread : calls_.busyThreads(poolThreads_)) add(thread);
  return worst;
}

// A preempted fiber may be anywhere, also just after a write. Each gets another turn, in which one
// that writes comes to the gate. Carriers take them in order, so counting the turns will do.
void ExitPause::letWritesFinish(RealTime limit) noexcept {
  const std::uint64_t enough =
      scheduler_.preemptions() + (scheduler_.preemptedFibers() + 1) * scheduler_.carrierCount();
  write_gate::closed.store(true);
  while (RealClock::now() < limit &&
         (write_gate::slowWrites.load() != 0 ||
          (scheduler_.preemptedFibers() != 0 && scheduler_.preemptions() < enough))) {
    scheduler_.resume();
    sleepInKernel(timeBetweenLooks);
    stopCarriers();
  }
}

RealTime ExitPause::runIfDue(RealTime now) noexcept {
  if (!lifecycle::exiting()) return RealTime::max();
  const LockGuard held(lock_);
  if (!paused_) return RealTime::max();
  if (now >= lastLook_ + timeBetweenLooks) {
    // Time in which this thread got no CPU says nothing of the other.
    const auto seen = std::min<std::chrono::nanoseconds>(now - lastLook_, 2 * timeBetweenLooks);
    const char state = kernelStateOf(lifecycle::exitingThread());
    const bool asleep = state == 'S' || state == '?';
    lastLook_ = now;
    timePaused_ += seen;
    if (asleep) timeAsleep_ += seen;
    if ((asleep && timeAsleep_ >= maxTimeAsleep) || timePaused_ >= maxTimePaused) resume();
  }
  return lastLook_ + timeBetweenLooks;
}

}  // namespace weft::detail
