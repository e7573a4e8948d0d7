// No virtual thread may run on into destroyed statics, so the carriers must stop before any static
// destructor runs. An atexit handler is too late: a static first used after it was registered is
// destroyed before it. But exit first runs the calling thread's thread_local destructors. One of
// those (exit_notice.hpp) registers the handler, which is then the newest, runs first, and is told
// the status.

#include "process_end.hpp"

#include <pthread.h>
#include <unistd.h>

#include <cstdlib>
#include <vector>

#include "sched/src/blocking/blocking_pool.hpp"
#include "sched/src/glibc/exit_notice.hpp"
#include "sched/src/glibc/whole_process.hpp"
#include "sched/src/process/lifecycle.hpp"
#include "sched/src/process/runtime_hooks.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto timeToStop = 500ms;

// With `fakeStack`, also the words of the frames that ASan keeps on the heap for these.
void addWords(std::vector<std::uintptr_t>& words, const void* begin, const void* end,
              void* fakeStack) {
  for (const auto* word = static_cast<const std::uintptr_t*>(begin); word < end; ++word) {
    const std::uintptr_t value = peek(*word);
    if (value == 0) continue;
    words.push_back(value);
    void* frameBegin = nullptr;
    void* frameEnd = nullptr;
    if (fakeStack && __asan_addr_is_in_fake_stack &&
        __asan_addr_is_in_fake_stack(fakeStack, std::bit_cast<void*>(value), &frameBegin,
                                     &frameEnd)) {
      addWords(words, frameBegin, frameEnd, nullptr);
    }
  }
}

// LeakSanitizer does not look at fibers' stacks and contexts, and would report all that only they
// refer to.
void showStacksToLeakSanitizer(StackPool& stacks) {
  auto* words = new std::vector<std::uintptr_t>;
  __lsan_ignore_object(words);
  stacks.forEachStack([&](const Stack& stack) {
    const std::lock_guard staysAsItIs(stack.hibernationLock);
    if (!stack.thread.exists() || stack.hibernated) return;
    const auto* sp = static_cast<const std::byte*>(stack.context.stackPointer);
    const bool hasFrames = stack.owner && sp >= stack.bottom && sp < stack.top();
    addWords(*words, hasFrames ? sp : stack.top(), stack.end(),
             hasFrames ? stack.context.sanitizerState : nullptr);
  });
}

void stopAtExit(int status, void* /*unused*/) {
  Scheduler* scheduler = Scheduler::ifStarted();
  if (!scheduler || lifecycle::halted()) return;
  const CriticalSection staysOnCarrier;  // Once they stop, no carrier would take it up again.
  lifecycle::beginExit(status);
  const RealTime limit = RealClock::now() + timeToStop;
  BlockingPool& calls = BlockingPools::instance().calls;
  calls.stop();
  if (!scheduler->stop(limit) || !calls.awaitStop(limit)) lifecycle::leaveNow();
  if (__lsan_ignore_object) showStacksToLeakSanitizer(scheduler->stacks());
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
