#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "support/loopback.hpp"

namespace weft::test {
namespace {

// Aborts if it is used after its destructor.
class Canary {
 public:
  ~Canary() {
    alive_ = false;
    std::this_thread::sleep_for(20ms);  // Time for a thread that still ran to notice.
    std::cerr << "statics destroyed";
  }
  void use() const {
    if (!alive_) std::abort();
  }

 private:
  std::atomic<bool> alive_ = true;
};

// The static is first used on a fiber, after the runtime has registered its exit handlers.
void startBusyThreads() {
  static Latch started(16);
  for (int i = 0; i < 16; ++i) {
    startVirtual([i, heap = std::make_unique<int>()] {
      static const Canary canary;
      const std::vector<int> onlyOnThisStack(100);
      for (started.countDown();; canary.use()) {
        if (i % 4 == 0) this_thread::yield();
        if (i % 4 == 1) this_thread::sleepFor(100us);
        if (i % 4 == 2) this_thread::checkpoint();
        if (i % 4 == 3) blocking([] { canary.use(); });
      }
    });
  }
  started.wait();
}

// Output that only a flush will show, sent where the test can see it.
void writeBuffered() {
  dup2(STDERR_FILENO, STDOUT_FILENO);
  static std::array<char, 4096> buffer;
  std::setvbuf(stdout, buffer.data(), _IOFBF, buffer.size());
  std::cout << "buffered output";
}

TEST(Exit, StopsBusyThreadsBeforeStaticDestructors) {
  expectExit(7, "statics destroyed", [] {
    startBusyThreads();
    std::exit(7);
  });
}

TEST(Exit, WorksFromAVirtualThread) {
  expectExit(8, "statics destroyed", [] {
    startBusyThreads();
    startVirtual([] { std::exit(8); }).join();
  });
}

TEST(Exit, WorksFromABlockingCall) {
  expectExit(9, "statics destroyed", [] {
    startBusyThreads();
    onVirtual([] { blocking([] { std::exit(9); }); });
  });
}

TEST(Exit, SkipsStaticDestructorsIfAThreadWillNotStop) {
  for (const bool onPool : {false, true}) {
    expectExit(10, "^buffered output$", [&] {
      static const Canary canary;
      static Latch stuck(1);
      auto readForever = [] {
        std::array<int, 2> ends{};
        ASSERT_EQ(pipe(ends.data()), 0);
        FILE* input = fdopen(ends[0], "r");
        flockfile(input);
        stuck.countDown();
        std::fgetc(input);
      };
      startVirtual([&] { onPool ? blocking(readForever) : readForever(); });
      stuck.wait();
      writeBuffered();
      std::exit(10);
    });
  }
}

TEST(Exit, AGlobalExecutorDoesNotWait) {
  expectExit(11, "statics destroyed", [] {
    static const Canary destroyedAfterThem;
    static auto pool = newVirtualThreadPool({.maxRunning = 1});
    static auto scheduler = newScheduledThreadPool(1);
    for (int i = 0; i < 3; ++i) pool.submit([] { this_thread::sleepUntil({}); });
    scheduler.scheduleAtFixedRate([] {}, 0s, 1ms);
    std::exit(11);
  });
}

TEST(Exit, LeavesIfADestructorNeedsAStoppedThread) {
  for (const bool byLock : {false, true}) {
    expectExit(12, "buffered output", [&] {
      static Mutex mutex;
      static const auto holder = startVirtual([] {
        const std::lock_guard held(mutex);
        this_thread::sleepUntil({});
      });
      static const OnDestruction needs([byLock] { byLock ? mutex.lock() : holder.join(); });
      awaitParked(holder);
      writeBuffered();
      std::exit(12);
    });
  }
}

TEST(Exit, ADestructorMayStillSleepAndUseSocketsAndBlockingCalls) {
  expectExit(13, "goodbye", [] {
    static const OnDestruction sayGoodbye([] {
      Connection pair;
      const std::jthread sender([&] {
        this_thread::sleepFor(5ms);
        pair.near.writeAll(blocking([] { return "goodbye"; }));
      });
      std::cerr << readSome(pair.far);
    });
    onVirtual([] {});
    std::exit(13);
  });
}

// The OS thread's mask. The hooks would give a virtual thread's own.
bool terminationIsBlocked() {
  sigset_t mask{};
  syscall(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, &mask, sizeof(std::uint64_t));
  return sigismember(&mask, SIGTERM) == 1;
}

TEST(Signals, AsynchronousOnesAreLeftToTheProgramsThreads) {
  inFreshProcess([] {
    EXPECT_TRUE(async(terminationIsBlocked).get());
    EXPECT_TRUE(blocking(terminationIsBlocked));
    EXPECT_FALSE(terminationIsBlocked());
  });
}

int statusOfChild(const std::function<int()>& body) {
  const pid_t child = fork();
  if (child == 0) _exit(body());
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

TEST(Fork, TheChildGetsAClearErrorAndTheParentIsUnharmed) {
  if (sanitized) GTEST_SKIP() << "the sanitizers' allocators may be locked in the child";
  inFreshProcess([] {
    auto pair = std::make_unique<Connection>();
    auto pool = std::make_unique<Executor>(newVirtualThreadPool());
    auto reader = pool->submit([&] { return readSome(pair->far); });
    auto useOldRuntime = [&] {
      const std::vector<std::function<void()>> uses{
          [] { startVirtual([] {}); }, [&] { pool->submit([] {}); },      [&] { reader.get(); },
          [] { blocking([] {}); },     [&] { pair->near.writeAll("!"); }, [] { Latch(1).wait(); }};
      for (const auto& use : uses) {
        if (!contains(messageOf<std::logic_error>(use), "child of a fork")) return 1;
      }
      if (this_thread::isVirtual() || terminationIsBlocked()) return 2;
      pool.reset();
      pair.reset();
      std::exit(3);
    };
    EXPECT_EQ(statusOfChild(useOldRuntime), 3);
    onVirtual([&] {
      EXPECT_EQ(statusOfChild(useOldRuntime), 3);
      EXPECT_EQ(
          statusOfChild([] { return execl("/bin/sh", "sh", "-c", "kill $$; exit 4", nullptr); }),
          -SIGTERM);
    });
    pair->near.writeAll("parent");
    EXPECT_EQ(reader.get(), "parent");
  });
}

TEST(Fork, BeforeTheFirstUseEachProcessGetsItsOwnRuntime) {
  if (underTsan) GTEST_SKIP() << "TSan cannot start threads after a fork";
  inFreshProcess([] {
    EXPECT_EQ(statusOfChild([] { return async([] { return 5; }).get(); }), 5);
    EXPECT_EQ(async([] { return 6; }).get(), 6);
  });
}

TEST(Exit, LeavesIfADestructorJoinsAThreadThatNeedsAStoppedOne) {
  expectExit(14, "buffered output", [] {
    static const auto sleeper = startVirtual([] { this_thread::sleepUntil({}); });
    static const std::jthread joiner([] { sleeper.join(); });
    writeBuffered();
    std::exit(14);
  });
}

TEST(Exit, ButLetsASlowDestructorFinishWhileSuchAThreadWaits) {
  expectExit(15, "finished", [] {
    static const OnDestruction slow([] {
      std::this_thread::sleep_for(1500ms);
      std::cerr << "finished";
    });
    std::thread([] { Latch(1).wait(); }).detach();
    onVirtual([] {});
    std::exit(15);
  });
}

}  // namespace
}  // namespace weft::test
