// No virtual thread may run on into destroyed statics, so the carriers must stop before any static
// destructor runs. An atexit handler is too late: a static first used after it was registered is
// destroyed before it. But exit first runs the calling thread's thread_local destructors. One of
// those registers the handler, which is then the newest, runs first, and is told the status.

#include "process_end.hpp"

#include <pthread.h>
#include <unistd.h>

#include <cstdlib>
#include <vector>

#include "sched/src/blocking/blocking_pool.hpp"
#include "sched/src/context/live_words.hpp"
#include "sched/src/process/lifecycle.hpp"
#include "sched/src/process/runtime_hooks.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto timeToStop = 500ms;

// LeakSanitizer does not look at fibers' stacks, and would report all that only they refer to.
void showStacksToLeakSanitizer(StackPool& stacks) {
  auto* words = new std::vector<std::uintptr_t>;
  __lsan_ignore_object(words);
  stacks.forEachStack([&](const Stack& stack) {
    const std::lock_guard staysAsItIs(stack.hibernationLock);
    if (!stack.owner || stack.hibernated) return;
    anyLiveWord(stack.context, stack.bytes(), [&](std::uintptr_t word) {
      words->push_back(word);
      return false;
    });
  });
}

void stopAtExit(int status, void* /*unused*/) {
  Scheduler* scheduler = Scheduler::ifStarted();
  if (!scheduler || lifecycle::halted()) return;
  lifecycle::beginExit(status);
  const RealTime limit = RealClock::now() + timeToStop;
  BlockingPool& calls = BlockingPools::instance().calls;
  calls.stop();
  if (!scheduler->stop(limit) || !calls.awaitStop(limit)) lifecycle::leaveNow();
  if (__lsan_ignore_object) showStacksToLeakSanitizer(scheduler->stacks());
}

struct ExitWatch {
  ~ExitWatch() {
    if (active && Scheduler::ifStarted()) on_exit(stopAtExit, nullptr);
  }

  bool active = false;
};

// The main thread may never call Weft itself.
[[gnu::constructor]] void watchMainThread() {
  if (gettid() == getpid()) watchThreadForExit(true);
}

void afterForkInChild() {
  lifecycle::beginForkedChild();
  Scheduler::forgetAfterFork();
  if (const sigset_t* mask = programSignalMask()) pthread_sigmask(SIG_SETMASK, mask, nullptr);
}

}  // namespace

void watchThreadForExit(bool watch) noexcept {
  thread_local ExitWatch exitWatch;
  exitWatch.active = watch;
}

void installProcessEndHandlers() noexcept {
  on_exit(stopAtExit, nullptr);  // For an exit on one of the program's other threads.
  pthread_atfork(nullptr, nullptr, afterForkInChild);
}

}  // namespace weft::detail
