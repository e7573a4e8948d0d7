// No virtual thread may run on into destroyed statics, so the carriers must stop before any static
// destructor runs. An atexit handler is too late: a static first used after it was registered is
// destroyed before it. But exit first runs the calling thread's thread_local destructors. One of
// those (exit_notice.hpp) registers the handler, which is then the newest and runs first.
// exit_pause.hpp has what follows.

#include "process_end.hpp"

#include <pthread.h>
#include <stdio_ext.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <weft/cancellation.hpp>

#include "runtime/src/executor/static_executors.hpp"
#include "sched/src/glibc/exit_notice.hpp"
#include "sched/src/glibc/whole_process.hpp"
#include "sched/src/process/lifecycle.hpp"
#include "sched/src/process/runtime_hooks.hpp"
#include "sched/src/scheduler/core.hpp"
#include "sched/src/scheduler/scheduler.hpp"

// glibc's list of open streams. These are exported, but no installed header declares them.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
FILE* _IO_iter_begin() noexcept;
void _IO_list_lock() noexcept;
void _IO_list_unlock() noexcept;
}
// NOLINTEND(readability-identifier-naming)

namespace weft::detail {
namespace {

void stopAtExit(int /*status*/, void* /*unused*/) {
  if (!Scheduler::ifStarted()) return;
  {
    const CriticalSection staysOnCarrier;
    if (!lifecycle::beginExit()) return;
    Core::abandonThread();
  }
  // The destructors are no part of a `withTimeout` in which an ordinary thread has called exit.
  alignas(Uncancellable) static std::array<std::byte, sizeof(Uncancellable)> neverDestroyed;
  new (neverDestroyed.data()) Uncancellable;
  const lifecycle::ExitWait stopsThemAfterwards(lifecycle::NeedsFibers::yes);
  drainStaticExecutors();
}

// Runs after the program's destructors, when all that is left is libc's flush of the streams. From
// glibc 2.38 that takes each one's lock, and so would wait for a thread that reads stdin.
[[gnu::destructor]] void prepareForLastFlush() noexcept {
  if (!lifecycle::onExitingThread()) return;
  const lifecycle::ExitWait stopsThemIfTheyRun(lifecycle::NeedsFibers::perhaps);
  _IO_list_lock();
  for (FILE* stream = _IO_iter_begin(); stream; stream = stream->_chain) {
    if (__freading(stream)) __fsetlocking(stream, FSETLOCKING_BYCALLER);
  }
  _IO_list_unlock();
}

// The last of a thread's `thread_local` destructors.
void onExitNotice(void* /*unused*/) {
  if (!weftThread.fiber) LocalValues::clearOsThread();
  if (weftThread.watchedForExit && Scheduler::ifStarted()) on_exit(stopAtExit, nullptr);
}

[[gnu::constructor(101)]] void prepareExitNoticeOnLoading() { prepareExitNotice(); }

void afterForkInChild() {
  lifecycle::beginForkedChild();
  Scheduler::forgetAfterFork();
  if (const auto mask = programSignalMask()) pthread_sigmask(SIG_SETMASK, &*mask, nullptr);
  glibc::adoptContextAfterFork();
}

}  // namespace

// The main thread may never call Weft itself.
void prepareExitNotice() noexcept {
  [[maybe_unused]] static const bool once = [] {
    glibc::registerExitNotice(onExitNotice);
    weftThread.watchedForExit = osThreadId() == getpid();
    return true;
  }();
}

void watchThreadForExit() noexcept {
  if (weftThread.watchedForExit) return;
  weftThread.watchedForExit = true;
  glibc::registerExitNotice(onExitNotice);
}

void installProcessEndHandlers() noexcept {
  on_exit(stopAtExit, nullptr);  // For an exit on one of the program's other threads.
  pthread_atfork(nullptr, nullptr, afterForkInChild);
}

}  // namespace weft::detail
