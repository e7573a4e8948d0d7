// Quotas, times and keys.

#include <sys/prctl.h>

#include <random>

#include "support/harness.hpp"

namespace weft::test {
namespace {

template <class T>
std::optional<CancelReason> whyCancelled(Future<T>& future) {
  return reasonOf<TaskCancelled>([&] { future.get(); });
}

void sleepLong() { this_thread::sleepFor(1h); }

TEST(TimeQuota, CountsFromSubmissionAndAnExpiredQueuedTaskNeverStarts) {
  simulated([] {
    auto pool = newVirtualThreadPool({.maxRunning = 1, .timeQuota = 10s});
    auto running = pool.submit(sleepLong);
    bool destroyed = false;
    auto queued = pool.submit({.timeQuota = 3s},
                              [flag = OnDestruction([&] { destroyed = true; })] { ADD_FAILURE(); });
    auto late = pool.submit({.timeQuota = 14s}, sleepLong);
    EXPECT_EQ(whyCancelled(queued), CancelReason::timeQuota);
    EXPECT_TRUE(destroyed);
    EXPECT_EQ(pool.stats().queued, 1U);
    EXPECT_EQ(whyCancelled(running), CancelReason::timeQuota);
    EXPECT_EQ(whyCancelled(late), CancelReason::timeQuota);
    EXPECT_EQ(std::pair(queued.times()->queued, queued.times()->running), std::pair(3s + 0ns, 0ns));
    EXPECT_EQ(std::pair(late.times()->queued, late.times()->running),
              std::pair(10s + 0ns, 4s + 0ns));
    EXPECT_EQ(pool.stats(), (ExecutorStats{.cancelled = 3, .overQuota = 3}));
  });
}

TEST(TimeQuota, OfZeroOrForEver) {
  auto pool = newVirtualThreadPool();
  auto none = pool.submit({.timeQuota = 0s}, [] { ADD_FAILURE(); });
  EXPECT_EQ(whyCancelled(none), CancelReason::timeQuota);
  const TaskOptions endless{.timeQuota = std::chrono::hours::max(),
                            .cpuQuota = std::chrono::hours::max()};
  EXPECT_EQ(pool.submit(endless, [] { return 1; }).get(), 1);
  EXPECT_FALSE(pool.submit([] {}).times());
}

TEST(Quotas, ReachATaskThatNeverGivesWayAndLetItReturnWhatItHas) {
  for (const TaskOptions& options :
       {TaskOptions{.timeQuota = 20ms}, TaskOptions{.cpuQuota = 5ms}}) {
    auto pool = newVirtualThreadPool({.weight = 1});
    Latch onRealClock(1);
    // It starts under the test clock, so that its time cannot be up before that.
    auto partial = TestClock::run([&] {
      auto task = pool.submit(options, [&] {
        {
          const Uncancellable quotaMayEndMeanwhile;
          onRealClock.wait();
        }
        while (!this_thread::cancelled()) {
        }
        return reasonOf<Cancelled>(this_thread::checkpoint);
      });
      TestClock::settle();
      return task;
    });
    onRealClock.countDown();
    EXPECT_EQ(partial.get(), options.cpuQuota ? CancelReason::cpuQuota : CancelReason::timeQuota);
    EXPECT_GE(partial.times()->cpu, options.cpuQuota ? 5ms : 1ns);
  }
}

TEST(CpuQuota, NeverKeepsATaskFromStarting) {
  auto pool = newVirtualThreadPool({.cpuQuota = 0s});
  for (int i = 0; i < rounds(2000); ++i) ASSERT_EQ(pool.submit([i] { return i; }).get(), i);
}

TEST(CpuQuota, CountsChildrenAndNotWaits) {
  simulated([] {
    auto pool = newVirtualThreadPool({.cpuQuota = 50ms});
    pool.submit(sleepLong).get();
    std::string callbackThread;
    auto task = pool.submit([&] {
      const std::stop_callback callback(this_thread::stopToken(), [&] { callbackThread = "ran"; });
      Scope scope;
      for (int i = 0; i < 5; ++i) {
        scope.fork([] {
          for (;; this_thread::checkpoint()) this_thread::yield();
        });
      }
      scope.join();
    });
    EXPECT_EQ(whyCancelled(task), CancelReason::cpuQuota);
    EXPECT_GE(task.times()->cpu, 50ms);
    EXPECT_LT(task.times()->cpu, 60ms);
    EXPECT_EQ(callbackThread, "ran");
  });
}

TEST(CpuQuota, ReachesThreadsThatAreNotAwaitedAndTasksOnOtherPools) {
  auto tenant = newVirtualThreadPool({.weight = 1, .cpuQuota = 5ms});
  auto plain = newVirtualThreadPool();
  auto compute = [] {
    for (;;) this_thread::checkpoint();
  };
  std::vector<Future<void>> others;
  auto task = tenant.submit([&] {
    others.push_back(async(compute));
    others.push_back(plain.submit({.priority = Priority::low}, compute));
    sleepLong();
  });
  EXPECT_EQ(whyCancelled(task), CancelReason::cpuQuota);
  for (auto& other : others) EXPECT_EQ(whyCancelled(other), CancelReason::cpuQuota);
}

TEST(TimeQuota, EndsALowTaskBehindABusyOne) {
  simulated([] {
    auto tenant = newVirtualThreadPool({.weight = 1});
    tenant.submit({.priority = Priority::high}, [] {
      while (this_thread::keepGoing()) this_thread::yield();
    });
    auto low = tenant.submit({.priority = Priority::low, .timeQuota = 0s}, [] {});
    EXPECT_EQ(whyCancelled(low), CancelReason::timeQuota);
    tenant.shutdownNow();
  });
}

TEST(Quotas, RunNoUserCodeOnTheDelayThread) {
  auto osThreadName = [] {
    std::array<char, 16> name{};
    prctl(PR_GET_NAME, name.data());
    return std::string(name.data());
  };
  std::string destructor;
  std::string callback;
  std::atomic<bool> called = false;
  auto pool = newVirtualThreadPool({.maxRunning = 1});
  auto running = pool.submit({.cpuQuota = 20ms}, [&] {
    const std::stop_callback note(this_thread::stopToken(),
                                  [&] { callback = osThreadName(), called = true; });
    while (this_thread::keepGoing()) {
    }
    const Uncancellable guard;
    awaitState([&] { return called.load(); });
  });
  auto queued = pool.submit({.timeQuota = 0s},
                            [note = OnDestruction([&] { destructor = osThreadName(); })] {});
  running.get();
  EXPECT_TRUE(whyCancelled(queued));
  for (const std::string& name : {destructor, callback})
    EXPECT_TRUE(contains(name, "carrier") || name == "weft-spare") << name;
}

TEST(AnExpiry, IsReportedIfNobodyReadsIt) {
  ErrorLog log;
  simulated([] {
    auto pool = newVirtualThreadPool({.name = "q", .timeQuota = 1s});
    pool.submit(sleepLong);
    pool.submit(sleepLong).cancel();
    auto read = pool.submit(sleepLong).then([] {});
    EXPECT_TRUE(whyCancelled(read));
    pool.submit([] { reasonOf<Cancelled>(sleepLong); });
    pool.submit(sleepLong).then([] {});
    TestClock::advance(2s);
  });
  const std::string why = ": weft: the task was cancelled (timeQuota)";
  EXPECT_EQ(log.entries(), (Strings{"q-1" + why, "q-5" + why}));
}

TEST(AKey, ReplacesAQueuedOrRunningTaskEvenWhenTheQueueIsFull) {
  simulated([] {
    Strings ran;
    auto named = [&](const char* name) { return [&ran, name] { ran.emplace_back(name); }; };
    auto pool = newVirtualThreadPool({.maxRunning = 1, .maxQueued = 2, .weight = 1});
    auto other = newVirtualThreadPool({.weight = 1});
    auto running = pool.submit({.key = "a"}, sleepLong);
    TestClock::settle();
    auto queued = pool.submit({.key = "b"}, named("old b"));
    pool.submit(named("plain"));
    EXPECT_FALSE(pool.trySubmit({.key = "c"}, named("c")));
    other.submit({.key = "a"}, [] {}).get();
    EXPECT_FALSE(running.ready());

    pool.submit({.key = "b"}, named("new b"));
    EXPECT_EQ(whyCancelled(queued), CancelReason::replaced);
    pool.submit({.key = "a"}, named("new a")).get();
    EXPECT_EQ(whyCancelled(running), CancelReason::replaced);
    EXPECT_EQ(ran, (Strings{"new b", "plain", "new a"}));
    pool.submit({.key = "a"}, [] {}).get();
  });
}

TEST(QuotasKeysAndShutdown, RaceWithoutLosingATask) {
  for (int round = 0; round < rounds(100); ++round) {
    auto pool = newVirtualThreadPool({.maxRunning = 3, .maxQueued = 5, .weight = 1});
    std::atomic<std::uint64_t> accepted = 0;
    inParallel(4, [&](int index) {
      std::minstd_rand random(round * 4 + index + 1);
      std::vector<Future<void>> futures;
      for (int i = 0; i < 50; ++i) {
        const TaskOptions options{static_cast<Priority>(random() % 3),
                                  std::string(random() % 4, 'k'), random() % 200 * 1us,
                                  random() % 20 * 1us};
        auto future = pool.trySubmit(options, [length = random() % 100 * 1us] {
          Scope scope;
          this_thread::sleepFor(length);
        });
        if (future) futures.push_back(std::move(*future));
        if (future && random() % 8 == 0) futures.back().cancel();
        if (index == 0 && i == 45) pool.shutdownNow();
        this_thread::sleepFor(random() % 30 * 1us);
      }
      accepted += futures.size();
      for (auto& future : futures) whyCancelled(future);
    });
    const ExecutorStats stats = pool.stats();
    ASSERT_EQ(stats.completed + stats.cancelled, accepted);
    ASSERT_EQ(stats.rejected + accepted, 200U);
  }
  EXPECT_EQ(loadSnapshot().running + loadSnapshot().queued, 0U);
}

void computeUntilCancelled() {
  while (this_thread::keepGoing()) this_thread::yield();
}

TEST(CpuQuota, DoesNotReachDelayedAndPeriodicTasks) {
  Latch overrun(1);
  Semaphore ended(0);
  std::atomic<int> cancelled = 0;
  auto computeForSomeSlices = [&] {
    overrun.wait();
    const Deadline end = 15ms;
    while (!end.passed() && this_thread::keepGoing()) {
    }
    if (this_thread::cancelled()) ++cancelled;
    ended.release();
  };
  auto scheduler = newScheduledThreadPool(1);
  auto tenant = newVirtualThreadPool({.weight = 1, .cpuQuota = 5ms});
  auto request = [&] {
    scheduler.schedule(computeForSomeSlices, 0s);
    scheduler.scheduleWithFixedDelay(computeForSomeSlices, 0s, 1ms);
    computeUntilCancelled();
  };
  tenant.submit(request).get();
  overrun.countDown();
  for (int run = 0; run < 3; ++run) ended.acquire();
  EXPECT_EQ(cancelled, 0);
}

TEST(CpuQuota, DoesNotReachWorkThatWakesOrStartsAfterItsTaskHasEnded) {
  simulated([] {
    Latch requestEnded(1);
    const auto compute = [] {
      for (int slice = 0; slice < 50; ++slice, this_thread::checkpoint()) this_thread::yield();
    };
    const auto waitAndCompute = [&] {
      requestEnded.wait();
      async(compute).get();
      compute();
    };
    auto shared = newVirtualThreadPool({.maxRunning = 1});
    auto tenant = newVirtualThreadPool({.weight = 1, .cpuQuota = 20ms});
    std::vector<Future<void>> leftBehind;
    auto request = tenant.submit([&] {
      leftBehind.push_back(async(waitAndCompute));
      leftBehind.push_back(shared.submit({.priority = Priority::normal}, waitAndCompute));
      leftBehind.push_back(shared.submit(compute));
      for (;; this_thread::checkpoint()) this_thread::yield();
    });
    EXPECT_EQ(whyCancelled(request), CancelReason::cpuQuota);
    requestEnded.countDown();
    for (auto& work : leftBehind) EXPECT_NO_THROW(work.get());
  });
}

TEST(CpuQuota, ThatEndsAThreadAfterItsTaskHasEndedIsReported) {
  ErrorLog log;
  simulated([] {
    auto tenant = newVirtualThreadPool({.weight = 1, .cpuQuota = 5ms});
    bool requestEnded = false;
    auto request = tenant.submit([&] {
      auto thread = startVirtual("left-behind", [&] {
        while (!requestEnded) this_thread::yield();
        for (;; this_thread::checkpoint()) this_thread::yield();
      });
      computeUntilCancelled();
      return thread;
    });
    const VirtualThread thread = request.get();
    requestEnded = true;
    thread.join();
  });
  EXPECT_EQ(log.entries(), Strings{"left-behind: weft: the task was cancelled (cpuQuota)"});
}

}  // namespace
}  // namespace weft::test
