// Fair shares. Under the test clock a turn that gives way counts as a millisecond.

#include "support/hogs.hpp"

namespace weft::test {
namespace {

void countTurns(int& turns) {
  for (; this_thread::keepGoing(); this_thread::yield()) ++turns;
}

void letRun(const std::function<int()>& turns, int until) {
  awaitState([&] { return turns() >= until; });
}

TEST(Tenants, ShareByWeightWhateverTheirNumbersOfThreads) {
  simulated([] {
    int light = 0;
    int heavy = 0;
    auto many = newVirtualThreadPool({.weight = 1});
    auto few = newVirtualThreadPool({.weight = 3});
    for (int i = 0; i < (sanitized ? 200 : 10'000); ++i) many.submit([&] { countTurns(light); });
    for (int i = 0; i < 10; ++i) few.submit([&] { countTurns(heavy); });
    light = heavy = 0;  // The first had a head start.
    letRun([&] { return light + heavy; }, 2000);
    EXPECT_NEAR(heavy, 3 * light, 20);
    many.shutdownNow();
    few.shutdownNow();
  });
}

TEST(Tenants, OwnTheThreadsThatTheirTasksStart) {
  simulated([] {
    int spawned = 0;
    int single = 0;
    auto first = newVirtualThreadPool({.weight = 1});
    auto second = newVirtualThreadPool({.weight = 1});
    auto parent = first.submit([&] {
      auto pool = newVirtualThreadPool();
      Scope scope;
      for (int i = 0; i < 20; ++i) {
        pool.submit([&] { countTurns(spawned); });
        scope.fork([&] { async([&] { countTurns(spawned); }).get(); });
      }
      scope.join();
    });
    second.submit([&] { countTurns(single); });
    letRun([&] { return spawned + single; }, 1000);
    EXPECT_NEAR(spawned, single, 10);
    EXPECT_GE(parent.times()->cpu, (spawned - 1) * 1ms);
    first.shutdownNow();
    second.shutdownNow();
  });
}

TEST(Tenants, BankNoCreditWhileIdleAndOweNothingForSpareTime) {
  simulated([] {
    int early = 0;
    int late = 0;
    auto busy = newVirtualThreadPool({.weight = 1});
    auto idle = newVirtualThreadPool({.weight = 1});
    idle.submit([] {}).get();
    busy.submit([&] { countTurns(early); });
    letRun([&] { return early; }, 1000);
    early = 0;
    idle.submit([&] { countTurns(late); });
    letRun([&] { return early + late; }, 100);
    EXPECT_NEAR(early, late, 4);
    busy.shutdownNow();
    idle.shutdownNow();
  });
}

TEST(Tenants, RunTheirTasksByPriorityAndThenInOrder) {
  for (const std::optional<std::size_t> places : {std::optional<std::size_t>(), {1}}) {
    simulated([places] {
      Ints order;
      auto tenant = newVirtualThreadPool({.maxRunning = places, .weight = 1});
      tenant.submit({.priority = Priority::high}, [] {});
      int number = 0;
      for (const Priority priority :
           {Priority::low, Priority::normal, Priority::high, Priority::low, Priority::high}) {
        tenant.submit({.priority = priority}, [&, own = number++] { order.push_back(own); });
      }
      tenant.stop({});
      EXPECT_EQ(order, (Ints{2, 4, 1, 0, 3}));
    });
  }
}

TEST(Tenants, AndOtherThreadsDoNotStarveEachOther) {
  auto tenant = newVirtualThreadPool({.weight = 1});
  auto others = newVirtualThreadPool();
  for (std::size_t i = 0; i <= runtimeStats().carriers; ++i) {
    for (Executor* pool : {&tenant, &others}) {
      pool->submit([] {
        for (;;) this_thread::checkpoint();
      });
    }
  }
  auto second = newVirtualThreadPool({.weight = 1});
  for (Executor* pool : {&tenant, &second, &others}) {
    pool->submit([] { this_thread::sleepFor(1ms); }).get();
  }
  tenant.shutdownNow();
  others.shutdownNow();
}

TEST(Tenants, KeepPinnedThreadsOnTheirCarriers) {
  auto tenant = newVirtualThreadPool({.weight = 1});
  for (int i = 0; i < 30; ++i) {
    tenant.submit([] {
      const Pinned pinned;
      const int carrier = osThreadId();
      for (int round = 0; round < 100; ++round) {
        round % 10 == 0 ? this_thread::sleepFor(20us) : this_thread::yield();
        ASSERT_EQ(osThreadId(), carrier);
      }
    });
  }
}

TEST(Tenants, GoOnWhileOneHoldsACarrier) {
  SKIP_ON_ONE_CARRIER();
  std::atomic<bool> done = false;
  auto hog = newVirtualThreadPool({.weight = 1});
  auto other = newVirtualThreadPool({.weight = 1});
  hog.submit([&] { spinUntil(done); });
  for (int i = 0; i < 100; ++i) other.submit([] {}).get();
  done = true;
}

TEST(Tenants, LoseNoWakeUp) {
  auto tenant = newVirtualThreadPool({.weight = 1});
  for (int round = 0; round < rounds(6400); ++round) {
    spinFor(round % 64 * 500ns);
    tenant.submit([round] { round % 3 == 0 ? async([] {}).get() : void(); }).get();
  }
  EXPECT_EQ(tenant.stats().completed, static_cast<std::uint64_t>(rounds(6400)));
}

TEST(Tenants, RefuseBadOptions) {
  EXPECT_THROW(static_cast<void>(newVirtualThreadPool({.weight = 0})), std::invalid_argument);
  EXPECT_THROW(configure({.maxRunning = 0}), std::invalid_argument);
  auto caller = newCallerExecutor();
  EXPECT_THROW(caller.submit({.key = "k"}, [] {}), std::logic_error);
}

TEST(Tenants, ShareByANewWeightAtOnce) {
  simulated([] {
    int raised = 0;
    int other = 0;
    auto first = newVirtualThreadPool({.weight = 1});
    auto second = newVirtualThreadPool({.weight = 1000});
    first.submit([&] { countTurns(raised); });
    second.submit([&] { countTurns(other); });
    letRun([&] { return other; }, 100);
    first.setWeight(3000);
    raised = other = 0;
    letRun([&] { return raised + other; }, 800);
    EXPECT_NEAR(raised, 3 * other, 20);
    first.shutdownNow();
    second.shutdownNow();
  });
}

}  // namespace
}  // namespace weft::test
