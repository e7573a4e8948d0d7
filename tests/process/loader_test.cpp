// The runtime while some thread is in dlopen, and so has the dynamic loader's locks.

#include <dlfcn.h>
#include <err.h>

#include <iostream>

#include "diagnosis/seen.hpp"
#include "sched/src/process/lifecycle.hpp"
#include "support/descriptors.hpp"
#include "support/hogs.hpp"
#include "support/kernel_refusals.hpp"
#include "support/loopback.hpp"

namespace weft::test {
namespace {

const std::function<void()>* initialiser = nullptr;

/// Once in a process.
void inAnInitialiser(const std::function<void()>& body) {
  initialiser = &body;
  ASSERT_NE(dlopen(CALLING_MODULE, RTLD_NOW), nullptr) << dlerror();
}

/// A library on a disk that does not answer until it is told to.
class SlowLibrary {
 public:
  SlowLibrary() { checked(mkfifo(path_.c_str(), 0600)); }

  void load() const { EXPECT_EQ(dlopen(path_.c_str(), RTLD_NOW), nullptr); }

  /// Returns when `load` has opened the file. Closing the result ends that call.
  [[nodiscard]] Fd awaitLoading() const { return Fd(open(path_.c_str(), O_WRONLY)); }

 private:
  Scratch scratch_;
  std::string path_ = scratch_ / "slow.so";
};

void useEachOfWeftsThreads() {
  static Local<std::string> local;
  auto pool = newVirtualThreadPool();
  inParallel(32, [](int) { this_thread::sleepFor(1ms); });
  EXPECT_EQ(pool.submit([] { return blocking([] { return *local = "set"; }); }).get(), "set");
  Semaphore runs(0);
  auto scheduler = newScheduledThreadPool(1);
  scheduler.scheduleAtFixedRate([&] { runs.release(); }, 1ms, 1ms);
  for (int i = 0; i < 3; ++i) runs.acquire();
  onVirtual([] {
    Connection pair;
    pair.near.writeAll("x");
    EXPECT_EQ(readSome(pair.far), "x");
    const Scratch scratch;
    File::open(scratch / "file", OpenMode::createNew).sync();
  });
}

TEST(AnInitialiser, MayStartTheRuntimeAndWaitForIt) {
  inFreshProcess([] { inAnInitialiser(useEachOfWeftsThreads); });
}

TEST(AnInitialiser, MayWaitForARuntimeThatHasJustStarted) {
  inFreshProcess([] {
    static_cast<void>(runtimeStats());
    inAnInitialiser(useEachOfWeftsThreads);
  });
}

// A static that is first used here is destroyed before any handler of Weft's from the start.
void exitUnseenByHooks() {
  static const OnDestruction late([] {
    if (detail::lifecycle::onExitingThread()) std::cerr << "the carriers have stopped";
  });
  errx(3, "leaving");
}

TEST(AnInitialiser, ThatStartedTheThreadsLeavesExitOnThemSafe) {
  for (const bool onPool : {false, true}) {
    expectExit(3, "the carriers have stopped", [&] {
      configure({.carriers = 1, .maxBlockingThreads = 1});
      inAnInitialiser([] {
        onVirtual([] { blocking([] {}); });
        awaitOtherOsThreadsAsleep();
      });
      onVirtual([&] { onPool ? blocking(exitUnseenByHooks) : exitUnseenByHooks(); });
    });
  }
}

TEST(AnInitialiser, ThatWaitsOnAVirtualThreadMayMoveWithTheLoadersLock) {
  SKIP_ON_ONE_CARRIER();
  inFreshProcess([] {
    Hogs hogs;

    const auto loader = startVirtual([&] {
      inAnInitialiser([&] {
        hogs.takeMyCarrier();
        this_thread::sleepFor(1ms);
      });
    });
    awaitState([&] { return hogs.holding(); });
    loader.join();
    EXPECT_NE(dlopen(CALLING_MODULE, RTLD_NOW), nullptr);  // The loader's lock is free.
  });
}

TEST(ABlockingThread, DestroysItsLocalsAfterItsThreadLocals) {
  expectExit(4, "^thread_local, Local$", [] {
    onVirtual([] {
      blocking([] {
        static Local<std::optional<OnDestruction>> local;
        local->emplace([] { std::cerr << "Local"; });
        thread_local const OnDestruction newer([] { std::cerr << "thread_local, "; });
        std::exit(4);
      });
    });
  });
}

TEST(ASlowLibrary, HoldsUpNoTimerWhenItsStallIsNoticed) {
  inFreshProcess([] {
    configure({.carriers = 2});
    setStallHandler([](const Stall&) {});
    onVirtual([] {});  // An ordinary thread's first use does wait for the loader.
    const SlowLibrary library;
    const std::jthread loader(stallOnce, [&](std::atomic<bool>& begun) {
      begun = true;
      library.load();
    });
    const Fd disk = library.awaitLoading();
    awaitState([] { return runtimeStats().stalls > 0; });
    onVirtual([] { this_thread::sleepFor(5ms); });
  });
}

TEST(ASlowLibrary, DelaysOnlyTheStacksOfDumps) {
  inFreshProcess([] {
    Latch gate(1);
    const auto waiter = startVirtual("waiter", [&] { gate.wait(); });
    awaitRest(1);
    const SlowLibrary library;
    std::thread loader([&] { library.load(); });
    Fd disk = library.awaitLoading();
    EXPECT_EQ(snapshotThreads().whyNoStacks, "the dynamic loader is busy");
    disk.close();
    loader.join();
    frameOf(groupOf(snapshotThreads(), "waiter").stack, "Latch::wait");
    gate.countDown();
    waiter.join();
  });
}

}  // namespace
}  // namespace weft::test

extern "C" [[gnu::visibility("default")]] void whileInitialising() { (*weft::test::initialiser)(); }
