#include <set>

#include "support/hogs.hpp"
#include "support/loopback.hpp"

namespace weft::test {
namespace {

// Every carrier runs `busy`, which never parks for long, until timers, sockets and work from
// outside have all had their turn.
void expectOthersToRun(const std::function<void(const std::atomic<bool>& stop)>& busy) {
  std::atomic<bool> stop = false;
  const int carriers = static_cast<int>(runtimeStats().carriers);
  Latch started(carriers);
  Connection connection;
  auto load = async([&] {
    inParallel(carriers, [&](int) {
      started.countDown();
      busy(stop);
    });
  });
  started.wait();
  for (int i = 0; i < (underTsan ? 1 : 3); ++i) {
    auto reader = async([&] { return readSome(connection.far); });
    onVirtual([] { this_thread::sleepFor(1ms); });
    connection.near.writeAll("x");
    EXPECT_EQ(reader.get(), "x");
  }
  stop = true;
  load.get();
}

// That many are in several groups, and the threads all start in one.
TEST(Fairness, EveryOneOfManyCarriersFindsWork) {
  inFreshProcess([] {
    constexpr int carriers = 20;
    configure({.carriers = carriers});
    for (int round = 0; round < 5; ++round) {
      std::atomic<int> running = 0;
      std::atomic<bool> all = false;
      onVirtual([&] {
        inParallel(carriers, [&](int) {
          if (++running == carriers) all = true;
          spinUntil(all);
        });
      });
      EXPECT_EQ(running, carriers);
    }
  });
}

TEST(Fairness, APingPongPair) {
  expectOthersToRun([](const auto& stop) {
    Channel<int> ball(0);
    const auto partner = startVirtual([&] {
      while (ball.receive()) {
      }
    });
    while (!stop) ball.send(1);
    ball.close();
    partner.join();
  });
}

TEST(Fairness, AnAlwaysReadyReader) {
  expectOthersToRun([](const auto& stop) {
    Connection ended;
    ended.near.shutdownWrite();
    while (!stop) readSome(ended.far);
  });
}

TEST(Fairness, AYieldLoop) {
  expectOthersToRun([](const auto& stop) {
    while (!stop) this_thread::yield();
  });
}

TEST(Fairness, ASpawnLoop) {
  expectOthersToRun([](const auto& stop) {
    while (!stop) startVirtual([] {});
  });
}

void spawnSuccessor(const std::atomic<bool>& stop, Latch& done) {
  if (stop) return done.countDown();
  startVirtual([&] { spawnSuccessor(stop, done); });
}

TEST(Fairness, AChainOfSpawns) {
  expectOthersToRun([](const auto& stop) {
    Latch done(1);
    spawnSuccessor(stop, done);
    done.wait();
  });
}

TEST(Fairness, LoopsOverFreeLocksChannelsAndCheckpoints) {
  expectOthersToRun([](const auto& stop) {
    for (Mutex mutex; !stop;) const std::lock_guard held(mutex);
  });
  expectOthersToRun([](const auto& stop) {
    for (Channel<int> channel(1); !stop; channel.receive()) channel.send(1);
  });
  expectOthersToRun([](const auto& stop) {
    while (!stop) this_thread::checkpoint();
  });
}

TEST(Fairness, AHundredThousandWakeAtOneInstant) {
  const int count = largeCrowd(100'000);
  Latch arrived(count);
  Latch gate(1);
  std::atomic<int> passed = 0;
  auto all = async([&] {
    inParallel(count, [&](int) {
      arrived.countDown();
      gate.wait();
      ++passed;
    });
  });
  arrived.wait();
  EXPECT_EQ(passed, 0);
  onVirtual([&] { gate.countDown(); });
  all.get();
  EXPECT_EQ(passed, count);
}

TEST(Fairness, ThreadsStartedOnOneCarrierReachAllTheOthers) {
  const std::size_t carriers = runtimeStats().carriers;
  std::vector<int> ids(carriers);
  std::atomic<std::size_t> arrived = 0;
  std::atomic<bool> all = false;
  onVirtual([&] {
    inParallel(static_cast<int>(carriers), [&](int index) {
      ids[index] = osThreadId();
      if (++arrived == carriers) all = true;
      spinUntil(all);
    });
  });
  EXPECT_EQ(std::set(ids.begin(), ids.end()).size(), carriers);
}

TEST(Fairness, ATreeOfThreadsRunsDepthFirst) {
  std::atomic<int> live = 0;
  std::atomic<int> most = 0;
  constexpr int depth = sanitized ? 3 : 5;
  const std::function<void(int)> grow = [&](int levels) {
    most = std::max(most.load(), ++live);
    if (levels > 0) inParallel(10, [&](int) { grow(levels - 1); });
    --live;
  };
  onVirtual([&] { grow(depth); });

  EXPECT_LT(most, 5000) << "breadth first, 11,111 would be waiting at once";
}

TEST(StuckCarrier, TheThreadThatASpinnerWokeRunsElsewhere) {
  SKIP_ON_ONE_CARRIER();
  // With the other carriers idle, and then with all of them busy and so not stealing.
  for (const int yielders : {0, 32}) {
    std::atomic<bool> ran = false;
    Semaphore wake(0);
    auto load =
        async([&] { inParallel(yielders, [&](int) { awaitState([&] { return ran.load(); }); }); });
    const auto woken = startVirtual([&] {
      wake.acquire();
      ran = true;
    });
    awaitParked(woken);
    onVirtual([&] {
      wake.release();
      spinUntil(ran);
    });
    woken.join();
    load.get();
    EXPECT_TRUE(ran);
  }
}

TEST(StuckCarrier, SleepsAndPeriodicTasksGoOn) {
  SKIP_ON_ONE_CARRIER();
  Hogs hogs;
  const auto before = runtimeStats();
  onVirtual([&] {
    hogs.takeMyCarrier();
    while (!hogs.holding()) this_thread::sleepFor(1ms);
    for (int i = 0; i < 10; ++i) this_thread::sleepFor(1ms);
  });
  Latch runs(10);
  auto scheduler = newScheduledThreadPool(1);
  scheduler.scheduleAtFixedRate([&] { runs.countDown(); }, 0s, 1ms);
  runs.wait();
  EXPECT_TRUE(sanitized || runtimeStats().migrations > before.migrations);
}

TEST(StuckCarrier, TheUnblockerWakesTheReadersOfItsSockets) {
  SKIP_ON_ONE_CARRIER();
  Hogs hogs;
  Connection connection;
  const auto before = runtimeStats();
  onVirtual([&] {
    const Pinned pinned;
    std::array<char, 1> none{};
    std::error_code timedOut;
    connection.far.read(none, 0s, timedOut);  // Puts the socket into this carrier's set.
    hogs.takeMyCarrier();
  });
  awaitState([&] { return hogs.holding(); });
  for (int i = 0; i < 5; ++i) {
    const auto reader = startVirtual([&] { EXPECT_EQ(readSome(connection.far), "x"); });
    awaitParked(reader);
    connection.near.writeAll("x");
    reader.join();
  }
  awaitState([&] { return runtimeStats().unblockerWakeups >= before.unblockerWakeups + 5; });
}

TEST(StuckCarrier, AnOrdinaryThreadsSocketWorksWhileEveryCarrierIsStuck) {
  Connection connection;
  std::atomic<bool> done = false;
  const int carriers = static_cast<int>(runtimeStats().carriers);
  Latch stuck(carriers);
  std::vector<VirtualThread> spinners(carriers);
  for (auto& spinner : spinners) {
    spinner = startVirtual([&] {
      stuck.countDown();
      spinUntil(done);
    });
  }
  stuck.wait();
  std::jthread echo([&] {
    while (!readSome(connection.far).empty()) connection.far.writeAll("pong");
  });
  for (int i = 0; i < 20; ++i) {
    connection.near.writeAll("ping");
    EXPECT_EQ(readSome(connection.near), "pong");
  }
  connection.near.shutdownWrite();
  echo.join();
  done = true;
  for (const auto& spinner : spinners) spinner.join();
}

}  // namespace
}  // namespace weft::test
