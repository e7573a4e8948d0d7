#include <map>

#include "support/harness.hpp"
#include "support/process_status.hpp"

namespace weft::test {
namespace {

// The name and the /proc folder of each of Weft's OS threads.
std::multimap<std::string, std::string> weftThreads() {
  auto threads = lastingOsThreads();
  std::erase_if(threads, [](const auto& thread) { return !thread.first.starts_with("weft-"); });
  return threads;
}

TEST(OsThreads, AreTheCarriersAndTwoMoreWhateverTheLoad) {
  inFreshProcess([] {
    // A carrier that waits for a lock of the kernel's or the allocator's would get a spare.
    configure({.carriers = 2, .maxSpareCarriers = 0});
    auto scheduler = newScheduledThreadPool(50);
    constexpr int count = crowd(20'000);
    Latch sleeping(count);
    for (int i = 0; i < count; ++i) {
      scheduler.schedule([] {}, 1h);
      startVirtual([&] {
        sleeping.countDown();
        this_thread::sleepFor(1h);
      });
    }
    sleeping.wait();
    Strings names;
    for (const auto& [name, folder] : weftThreads()) names.push_back(name);
    EXPECT_EQ(names, (Strings{"weft-carrier-0", "weft-carrier-1", "weft-delay", "weft-unblocker"}));
    EXPECT_EQ(lastingOsThreadCount(), underTsan ? 6 : 5);
  });
}

long contextSwitches() {
  long total = 0;
  for (const auto& [name, folder] : weftThreads()) {
    total += statusField("voluntary_ctxt_switches:", folder + "/status") +
             statusField("nonvoluntary_ctxt_switches:", folder + "/status");
  }
  return total;
}

TEST(OsThreads, DoNotWakeBetweenTheRunsOfAPeriodicTask) {
  inFreshProcess([] {
    configure({.maxSpareCarriers = 0});  // One might end while its switches are being read.
    constexpr int count = crowd(2000);
    Latch sleeping(count);
    for (int i = 0; i < count; ++i) {
      startVirtual([&] {
        sleeping.countDown();
        this_thread::sleepFor(1h);
      });
    }
    sleeping.wait();
    while (runtimeStats().stackTrims < count)
      this_thread::sleepFor(50ms);  // One pass, and no more.
    Semaphore ran(0);
    auto scheduler = newScheduledThreadPool(1);
    scheduler.scheduleAtFixedRate(
        [&] {
          // A timeout that is cancelled must leave no wake-up behind either.
          async([] { this_thread::sleepFor(1ms); }).waitFor(2500ms);
          ran.release();
        },
        0s, 5s);
    // On a crowded machine a run or its upkeep can reach into a gap. If every gap has wake-ups, the
    // watchdog ends the test.
    ran.acquire();
    long before = 0;
    for (bool silent = false; !silent;) {
      this_thread::sleepFor(1s);
      before = contextSwitches();
      const bool ranEarly = ran.tryAcquireFor(2500ms);
      silent = !ranEarly && contextSwitches() == before;
      if (!ranEarly) ran.acquire();
    }

    EXPECT_GT(contextSwitches(), before);
  });
}

TEST(OsThreads, ThatAreStoppedForAWhileSkipThePeriodicRunsThatTheyMissed) {
  inFreshProcess([] {
    auto scheduler = newScheduledThreadPool(1);
    const auto task = scheduler.scheduleAtFixedRate([] {}, 0s, 1ms);
    awaitState([&] { return task.stats().runs > 0; });
    // The stop begins only when the thread that takes the signal gets a CPU.
    const char* stopForAWhile =
        "kill -STOP $PPID; until grep -q '^State:.T' /proc/$PPID/status; do :; done; "
        "sleep 0.3; kill -CONT $PPID";
    ASSERT_EQ(std::system(stopForAWhile), 0);
    const auto runs = task.stats().runs;
    awaitState([&] { return task.stats().runs > runs + 2; });
    EXPECT_GE(task.stats().skipped, 100U);
  });
}

TEST(BlockingPool, GrowsToItsCapQueuesBeyondItAndShrinksToNothing) {
  inFreshProcess([] {
    constexpr int cap = sanitized ? 100 : 1000;
    configure({.maxBlockingThreads = cap});
    configure({.maxSpareCarriers = 0});  // Starting threads this fast can block a carrier.
    EXPECT_EQ(runtimeStats().blockingThreads, 0U);
    const long threadsBefore = lastingOsThreadCount();
    Latch full(cap);
    Latch gate(1);
    std::atomic<int> started = 0;
    auto callers = async([&] {
      inParallel(cap + 50, [&](int) {
        blocking([&] {
          ++started;
          full.countDown();
          gate.wait();
        });
      });
    });
    full.wait();

    const auto queued =
        startVirtual([] { blocking([] { ADD_FAILURE() << "ran after its cancel"; }); });
    awaitParked(queued);
    queued.cancel();
    queued.join();
    EXPECT_EQ(started, cap);
    EXPECT_EQ(lastingOsThreadCount(), threadsBefore + cap);

    gate.countDown();
    callers.get();
    EXPECT_EQ(started, cap + 50);
    while (osThreadCount() > threadsBefore) this_thread::sleepFor(20ms);
    EXPECT_EQ(runtimeStats().blockingThreads, 0U);
    EXPECT_EQ(blocking([] { return 1; }), 1);
  });
}

}  // namespace
}  // namespace weft::test
