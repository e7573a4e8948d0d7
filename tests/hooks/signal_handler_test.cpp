// The async-signal-safe calls that wake threads, in handlers that interrupt the runtime anywhere.

#include <linux/futex.h>
#include <semaphore.h>
#include <sys/syscall.h>

#include <csignal>

#include "support/descriptors.hpp"
#include "support/harness.hpp"

namespace weft::test {
namespace {

/// Has `handler` interrupt each of Weft's threads often, as a profiler would, while virtual threads
/// switch and wake each other. It returns once `handler` has returned true `count` times.
void profileBusyRuntime(int signal, int count, bool (*handler)()) {
  static bool (*onTick)();
  static std::atomic<int> ticks;
  onTick = handler;
  std::signal(signal, [](int) {
    const int error = errno;
    if (onTick()) ++ticks;
    errno = error;
  });
  onVirtual([] {});
  std::vector<timer_t> timers;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = signal;
    event._sigev_un._tid = std::stoi(task.path().filename());
    if (timer_t timer{}; timer_create(CLOCK_MONOTONIC, &event, &timer) == 0)
      timers.push_back(timer);
  }

  // Each tick is asked for singly, so that a slow machine still gets from one to the next.
  std::atomic<bool> done = false;
  std::jthread profiler([&] {
    for (; ticks < count; std::this_thread::sleep_for(20us)) {
      const itimerspec soon{{}, {0, 20'000}};
      for (timer_t timer : timers) timer_settime(timer, 0, &soon, nullptr);
    }
    done = true;
  });
  sem_t turns;
  sem_init(&turns, 0, 2);
  inParallel(6, [&](int) {
    while (!done) {
      sem_wait(&turns);
      this_thread::yield();
      sem_post(&turns);
    }
  });
  profiler.join();
  for (timer_t timer : timers) timer_delete(timer);
}

class AProfilersHandler : public testing::Test {
 protected:
  void SetUp() override {
    if (sanitized) GTEST_SKIP() << "a sanitizer's own state is not safe during a switch";
  }
};

TEST_F(AProfilersHandler, MayPostASemaphore) {
  inFreshProcess([] {
    static sem_t posted;
    static std::atomic<int> posts;
    static std::atomic<int> taken;
    sem_init(&posted, 0, 0);
    for (int i = 0; i < 8; ++i) {
      startVirtual([] {
        while (sem_wait(&posted) == 0) ++taken;
      });
    }
    profileBusyRuntime(SIGPROF, 2000, [] { return ++posts, sem_post(&posted) == 0; });
    awaitState([] { return taken == posts; });
    _exit(0);
  });
}

TEST_F(AProfilersHandler, MayWakeAFutex) {
  inFreshProcess([] {
    static std::atomic<int> word;
    static std::array<std::atomic<int>, 8> seen;
    for (std::atomic<int>& own : seen) {
      startVirtual([&own] {
        for (;; own = word.load())
          syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, own.load(), nullptr);
      });
    }
    startVirtual([] {
      for (;; this_thread::yield()) syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT32_MAX);
    });
    profileBusyRuntime(SIGVTALRM, 2000, [] {
      return ++word, syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT32_MAX) >= 0;
    });
    for (const std::atomic<int>& own : seen) awaitState([&] { return own == word; });
    _exit(0);
  });
}

TEST_F(AProfilersHandler, MayReplaceADescriptorOnWhichThreadsWait) {
  inFreshProcess([] {
    static const Ends silent = pipeEnds();
    static const Fd number(dup(silent.near));
    static std::atomic<int> failures;
    for (int i = 0; i < 8; ++i) {
      startVirtual([] {
        for (char byte = 0; read(number, &byte, 1) < 0 && errno == EBADF;) ++failures;
        std::abort();
      });
    }
    profileBusyRuntime(SIGPROF, 2000,
                       [] { return dup2(silent.near, number) >= 0 && failures != 0; });
    _exit(0);
  });
}

}  // namespace
}  // namespace weft::test
