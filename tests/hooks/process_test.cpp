// The hooks in signal handlers, in the dynamic loader, in children and during exit.

#include <dlfcn.h>
#include <sys/wait.h>

#include <condition_variable>
#include <csetjmp>
#include <csignal>
#include <future>
#include <iostream>

#include "lets_others_run.hpp"
#include "support/descriptors.hpp"

namespace weft::test {
namespace {

TEST(ALoadedLibrary, ParksWhenItIsCalledButNotUnderTheLoadersLock) {
  void* library = nullptr;
  EXPECT_TRUE(keepsOthersOff([&] { library = dlopen(WAITING_MODULE, RTLD_NOW); }));
  ASSERT_NE(library, nullptr);
  const Ends ends = pipeEnds();
  const auto reader = startVirtual([&] {
    EXPECT_EQ(reinterpret_cast<long (*)(int)>(dlsym(library, "readByte"))(ends.near), 1);
  });
  awaitParked(reader);
  put(ends.far, "x");
  reader.join();
  EXPECT_TRUE(keepsOthersOff([&] { dlclose(library); }));
  expectToLetOthersRun([] { usleep(1000); });
}

TEST(ASignalHandler, DoesNotParkAndIsReportedAsItWasSet) {
  const sighandler_t sleepy = [](int) { usleep(2000); };
  const sighandler_t before = std::signal(SIGPIPE, sleepy);
  EXPECT_TRUE(keepsOthersOff([] { raise(SIGPIPE); }));
  struct sigaction action {};
  sigaction(SIGPIPE, nullptr, &action);
  EXPECT_EQ(action.sa_handler, sleepy);
  EXPECT_EQ(std::signal(SIGPIPE, before), sleepy);
}

TEST(ASignalHandler, MayLeaveByLongjmp) {
  if (underTsan) GTEST_SKIP() << "TSan does not follow a jump on a fiber";
  static sigjmp_buf landing;
  const sighandler_t before = std::signal(SIGPIPE, [](int) { siglongjmp(landing, 1); });
  expectToLetOthersRun([] {
    if (sigsetjmp(landing, 1) == 0) raise(SIGPIPE);
    usleep(1000);
  });
  std::signal(SIGPIPE, before);
}

TEST(AChild, NeitherParksNorClosesItsParentsDescriptors) {
  if (sanitized) GTEST_SKIP() << "it forks";
  const Ends ends = pipeEnds();
  const auto reader = startVirtual([&] { EXPECT_EQ(take(ends.near, 1), "x"); });
  awaitParked(reader);
  for (const bool sharesMemory : {false, true}) {
    pid_t child = 0;
    EXPECT_TRUE(keepsOthersOff([&] {
      const pid_t made = sharesMemory ? vfork() : fork();
      if (made == 0) _exit(close(ends.near) + usleep(2000) + 5);
      child = made;
    }));
    int status = 0;
    waitpid(child, &status, 0);
    EXPECT_EQ(WEXITSTATUS(status), 5);
  }
  put(ends.far, "x");
  reader.join();
}

TEST(AChild, CanUseAMutexThatForkHandlersLockAndUnlock) {
  if (sanitized) GTEST_SKIP() << "it forks";
  inFreshProcess([] {
    static std::mutex mutex;
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
    auto pool = newVirtualThreadPool();
    for (int i = 0; i < 8; ++i) {
      pool.submit([] {
        for (;; this_thread::sleepFor(200us)) (void)std::lock_guard{mutex}, usleep(50);
      });
    }
    for (int round = 0; round < 8; ++round) {
      const pid_t child = fork();
      if (child == 0) _exit(mutex.try_lock() ? 0 : 1);
      EXPECT_TRUE(waitForChild(child).succeeded());
    }
    pool.shutdownNow();
  });
}

bool blocks(int signal) {
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  return sigismember(&mask, signal) == 1;
}

TEST(TheProgramsSignalMask, GoesToThreadsThatAVirtualThreadStarts) {
  onVirtual([] { std::thread([] { EXPECT_FALSE(blocks(SIGTERM)); }).join(); });
}

TEST(AVirtualThreadsSignalMask, GoesToWhatItStarts) {
  onVirtual([] {
    sigset_t hangUp;
    sigemptyset(&hangUp);
    sigaddset(&hangUp, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &hangUp, nullptr);
    usleep(100);
    std::thread([] { EXPECT_TRUE(blocks(SIGHUP) && !blocks(SIGTERM)); }).join();
    EXPECT_TRUE(
        waitForChild(startChild({"grep", "-q", "^SigBlk:.0*1$", "/proc/self/status"})).succeeded());
  });
}

TEST(AVirtualThreadsSignalMask, IsItsOwnAndKeepsSigpipeOff) {
  inFreshProcess([] {
    for (const auto make : {pipeEnds, fifoEnds}) {
      Ends ends = make();
      fill(ends.far);
      const auto writer = startVirtual([&] {
        sigset_t sigpipe;
        sigemptyset(&sigpipe);
        sigaddset(&sigpipe, SIGPIPE);
        pthread_sigmask(SIG_BLOCK, &sigpipe, nullptr);
        EXPECT_EQ(write(ends.far, "x", 1) < 0 ? errno : 0, EPIPE);
        usleep(1000);
        EXPECT_TRUE(blocks(SIGPIPE));
      });
      awaitParked(writer);
      inParallel(20, [](int) { EXPECT_FALSE(blocks(SIGPIPE)); });
      ends.near.close();
      writer.join();
    }
  });
}

TEST(AVirtualThreadsSignalMask, OtherwiseLetsSigpipeIn) {
  expectDeath(SIGPIPE, "", [] {
    Ends ends = fifoEnds();
    ends.near.close();
    onVirtual([&] { put(ends.far, "x"); });
  });
}

template <class Wait>
struct AtExit {
  ~AtExit() { wait(); }
  Wait wait;
};

template <class Wait>
AtExit(Wait) -> AtExit<Wait>;

TEST(Exit, OnAnyThreadStopsTheCarriersBeforeStaticsAreDestroyed) {
  expectExit(3, "stopped", [] {
    static std::atomic<long> turns;
    Latch running(1);
    startVirtual([&] {
      static const AtExit check{[] {
        const long before = turns;
        spinFor(20ms);  // Time for a thread that still ran to show it.
                        // A carrier that had no CPU at the exit still goes on to its next switch.
        if (turns <= before + 1) std::cerr << "stopped";
      }};
      for (running.countDown();; ++turns) this_thread::yield();
    });
    running.wait();
    std::thread([] { std::exit(3); }).join();
  });
}

}  // namespace
}  // namespace weft::test
