#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <mutex>

#include "sched/src/base/adaptive_lock.hpp"
#include "sched/src/base/kernel.hpp"
#include "support/loopback.hpp"

namespace weft::test {
namespace {

// Aborts if it is used after its destructor.
class Canary {
 public:
  ~Canary() {
    alive_ = false;
    spinFor(20ms);  // Time for a thread that still ran to notice.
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

TEST(Exit, RunsStaticDestructorsWhileAThreadIsBlockedInTheKernel) {
  for (const bool onPool : {false, true}) {
    expectExit(10, "^buffered outputstatics destroyed$", [&] {
      static const Canary canary;
      static Latch stuck(1);
      auto sleepForever = [] {
        stuck.countDown();
        for (;;) syscall(SYS_ppoll, nullptr, 0, nullptr, nullptr, 0);
      };
      startVirtual([&] { onPool ? blocking(sleepForever) : sleepForever(); });
      stuck.wait();
      writeBuffered();
      std::exit(10);
    });
  }
}

// The lock's holder stands for one of Weft's own threads that has lost its CPU.
TEST(Exit, WaitsForACarrierThatSleepsOnALockOfTheRuntimes) {
  expectExit(14, "^went on$", [] {
    static detail::AdaptiveLock lock;
    static std::atomic<int> arrived = 0;
    static std::atomic<bool> exiting = false;
    static std::atomic<bool> wentOn = false;
    static const OnDestruction looks([] { std::cerr << (wentOn ? "went on" : "left behind"); });
    std::thread([] {
      const detail::LockGuard held(lock);
      ++arrived;
      while (!exiting) detail::sleepInKernel(1ms);
      detail::sleepInKernel(20ms);
    }).detach();
    awaitState([] { return arrived == 1; });
    startVirtual([] {
      const NoParking notPreempted;
      ++arrived;
      const detail::LockGuard held(lock);
      wentOn = true;
    });
    awaitState([] { return arrived == 2; });
    exiting = true;
    std::exit(14);
  });
}

TEST(Exit, AStaticExecutorCancelsWhatOutlastsItsGraceAndSaysHowMany) {
  expectExit(11, "^weft: executor \"slow\" cancelled 3 tasks [a-z ]*\nunwound, statics destroyed$",
             [] {
               static auto pool = newVirtualThreadPool({.name = "slow", .maxRunning = 2});
               static auto scheduler = newScheduledThreadPool(1);
               static const Canary destroyedBeforeThem;
               scheduler.scheduleAtFixedRate([] { destroyedBeforeThem.use(); }, 0s, 1ms);
               static Latch started(1);
               static Latch unwound(1);
               static std::chrono::steady_clock::time_point exitBegan;
               // The exit gives cancelled tasks 250 ms, in which their carrier may get no CPU.
               static const OnDestruction firstToGo([] {
                 if (std::chrono::steady_clock::now() - exitBegan < 2250ms)
                   std::cerr << "too soon, ";
                 unwound.wait();
               });
               pool.submit([] {
                 const OnDestruction unwinds([] {
                   destroyedBeforeThem.use();
                   std::cerr << "unwound, ";
                   unwound.countDown();
                 });
                 started.countDown();
                 this_thread::sleepUntil({});
               });
               for (int i = 0; i < 2; ++i) {
                 pool.submit([] {
                   const Uncancellable ignoresIt;
                   this_thread::sleepUntil({});
                 });
               }
               started.wait();
               exitBegan = std::chrono::steady_clock::now();
               std::exit(11);
             });
}

TEST(Exit, FromATaskLetsTheOthersOfItsExecutorFinish) {
  expectExit(12, "^second, third$", [] {
    configure({.carriers = 1, .maxSpareCarriers = 0});
    static auto pool = newVirtualThreadPool({.maxRunning = 1});
    static const OnDestruction submitsMore([] { pool.submit([] { std::cerr << "third"; }); });
    pool.submit([] {
      pool.submit([] { std::cerr << "second, "; });
      std::exit(12);
    });
    Latch(1).wait();
  });
}

// However the destructor waits, the thread that it needs runs again.
TEST(Exit, ADestructorMayWaitForAVirtualThread) {
  static Mutex ownMutex;
  static std::mutex standardMutex;
  static std::atomic<bool> done = false;
  static VirtualThread worker;
  const std::vector<std::function<void()>> waits{
      [] { worker.join(); },
      [] { const std::lock_guard held(ownMutex); },
      [] { const std::lock_guard held(standardMutex); },
      [] { std::thread([] { worker.join(); }).join(); },
      [] {
        while (!done) std::this_thread::sleep_for(1ms);
      },
      [] {
        while (!done) std::this_thread::yield();
      },
  };
  for (const auto& wait : waits) {
    expectExit(12, "^worked, waited$", [&] {
      static Latch closing(1);
      static const OnDestruction needsIt(
          [wait] { closing.countDown(), wait(), std::cerr << "waited"; });
      worker = startVirtual([] {
        const std::scoped_lock held(ownMutex, standardMutex);
        closing.wait();
        std::cerr << "worked, ";
        done = true;
      });
      awaitParked(worker);
      std::exit(12);
    });
  }
}

TEST(Exit, TheCallersTimeLimitDoesNotReachTheDestructorsButTheirOwnDo) {
  expectExit(25, "^waited, timed out$", [] {
    static const OnDestruction waits([] {
      std::cerr << async([] { return "waited, "; }).get();
      try {
        withTimeout(1ms, [] { Latch(1).wait(); });
      } catch (const TimedOut&) {
        std::cerr << "timed out";
      }
    });
    onVirtual([] {});
    withTimeout(1ms, [] {
      EXPECT_THROW(Latch(1).wait(), Cancelled);
      std::exit(25);
    });
  });
}

TEST(Exit, StopsThreadsAgainAfterADestructorsWait) {
  expectExit(13, "statics destroyed", [] {
    startBusyThreads();
    static const OnDestruction beforeTheCanary(
        [] { onVirtual([] { this_thread::sleepFor(1ms); }); });
    std::exit(13);
  });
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

TEST(Exit, AStaticPoolEndsItsThreadsAndDestroysItsResources) {
  expectExit(21, "made in the exit, destroyed", [] {
    static ResourcePool<OnDestruction> pool({.size = 2, .idleTimeout = 1h}, [] {
      return OnDestruction([] { std::cerr << "destroyed"; });
    });
    static const OnDestruction user([] {
      const std::array both{pool.acquire(), pool.acquire()};
      std::cerr << "made in the exit, ";
    });
    pool.acquire().release();
    std::exit(21);
  });
}

TEST(Exit, AStaticPoolWithNothingToDoLeavesTheThreadsStopped) {
  expectExit(21, "statics destroyed$", [] {
    static ResourcePool<int> pool({.size = 1, .idleTimeout = 1h}, [] { return 0; });
    pool.acquire().release();
    awaitState([] { return contains(threadDump(), "the end of a sleep"); });
    startBusyThreads();
    std::exit(21);
  });
}

TEST(Exit, AStaticExecutorFinishesTasksThatWaitForAPool) {
  expectExit(23, "^served, statics destroyed$", [] {
    static auto executor = newVirtualThreadPool();
    static Latch making(1);
    static ResourcePool<int> pool({.size = 1}, [] {
      making.countDown();
      this_thread::sleepFor(20ms);
      return 0;
    });
    static const Canary canary;
    executor.submit([] { pool.acquire().release(), std::cerr << "served, "; });
    making.wait();
    std::exit(23);
  });
}

TEST(Exit, StaticExecutorsFinishWhatTheyHandToEachOther) {
  expectExit(24, "^handed on, statics destroyed$", [] {
    static auto first = newVirtualThreadPool();
    static auto second = newVirtualThreadPool();
    static const Canary canary;
    first.submit([] {
      this_thread::sleepFor(10ms);
      second.submit([] { this_thread::sleepFor(10ms), std::cerr << "handed on, "; });
    });
    std::exit(24);
  });
}

TEST(Exit, APoolsMakerMayCallIt) {
  expectExit(22, "", [] {
    static ResourcePool<int> pool({.size = 1}, []() -> int { std::exit(22); });
    // The pool's destructor fails this call, which must not end the process first.
    startVirtual([] { EXPECT_THROW(static_cast<void>(pool.acquire()), TaskCancelled); });
    Latch(1).wait();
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

}  // namespace
}  // namespace weft::test
