// Limits on one tenant and on all together, and the figures that tell of them.

#include <algorithm>

#include "support/harness.hpp"

namespace weft::test {
namespace {

void simulatedWith(const RuntimeOptions& options, const std::function<void()>& body) {
  inFreshProcess([&] {
    configure(options);
    simulated(body);
  });
}

auto sleeping(Duration length) {
  return [length] { this_thread::sleepFor(length); };
}

int fillQueue(Executor& tenant) {
  int accepted = 0;
  while (tenant.trySubmit(sleeping(1s))) ++accepted;
  return accepted;
}

TEST(ProcessPlaces, AreNeverExceededAndGoByWeight) {
  simulatedWith({.maxRunning = 2}, [] {
    std::string starts;
    int running = 0;
    auto light = newVirtualThreadPool({.weight = 1});
    auto heavy = newVirtualThreadPool({.weight = 3});
    auto plain = newVirtualThreadPool();
    for (const auto& [tenant, initial] : {std::pair(&light, 'l'), {&heavy, 'h'}}) {
      for (int i = 0; i < 100; ++i) {
        tenant->submit([&, letter = initial] {
          starts += letter;
          EXPECT_LE(++running, 2);
          async(sleeping(10ms)).get();
          --running;
        });
      }
    }
    plain.submit([] {}).get();
    EXPECT_LE(starts.size(), 2U) << "an executor with no weight does not wait";
    light.stop({});
    EXPECT_NEAR(static_cast<double>(std::count(starts.begin(), starts.begin() + 100, 'h')), 75, 3);
  });
}

TEST(ProcessPlaces, DoNotAllEndUpWithLongTasks) {
  simulatedWith({.maxRunning = 4}, [] {
    auto slow = newVirtualThreadPool({.weight = 1});
    auto quick = newVirtualThreadPool({.weight = 1});
    for (int i = 0; i < 300; ++i) quick.submit(sleeping(100ms));
    for (int i = 0; i < 50; ++i) slow.submit(sleeping(1s));
    TestClock::advance(10s);
    EXPECT_NEAR(static_cast<double>(quick.stats().completed), 200, 40);
    slow.shutdownNow();
    quick.shutdownNow();
  });
}

TEST(ProcessPlaces, AreSharedWithATenantThatSubmitsOneLongTaskAtATime) {
  simulatedWith({.maxRunning = 1}, [] {
    auto slow = newVirtualThreadPool({.weight = 1});
    auto quick = newVirtualThreadPool({.weight = 1});
    for (int i = 0; i < 150; ++i) quick.submit(sleeping(100ms));
    for (int i = 0; i < 10; ++i) slow.submit(sleeping(1s)).get();
    EXPECT_NEAR(static_cast<double>(quick.stats().completed), 90, 10);
    quick.shutdownNow();
  });
}

TEST(ProcessPlaces, GoByWeightToThoseWhoWaitForRoom) {
  simulatedWith({.maxRunning = 2, .maxQueued = 0}, [] {
    auto light = newVirtualThreadPool({.weight = 1});
    auto heavy = newVirtualThreadPool({.weight = 3});
    Scope producers;
    for (Executor* tenant : {&light, &light, &heavy, &heavy}) {
      producers.fork([tenant] {
        for (;;) tenant->submitWhenRoom(sleeping(10ms));
      });
    }
    TestClock::advance(1s);
    EXPECT_NEAR(static_cast<double>(heavy.stats().completed), 150, 8);
  });
}

TEST(ATenantAtItsOwnLimit, DoesNotOverloadTheProcess) {
  simulatedWith({.maxRunning = 10, .maxQueueDelay = 100ms}, [] {
    auto tenant = newVirtualThreadPool({.maxRunning = 1, .weight = 1});
    for (int i = 0; i < 5; ++i) tenant.submit(sleeping(1s));
    TestClock::advance(2s);
    EXPECT_FALSE(loadSnapshot().overloaded);
  });
}

TEST(AFullProcess, RefusesTheTenantThatIsOverItsShare) {
  simulatedWith({.maxRunning = 1, .maxQueued = 12}, [] {
    auto flood = newVirtualThreadPool({.weight = 1});
    auto other = newVirtualThreadPool({.weight = 2});
    EXPECT_EQ(fillQueue(flood), 13);
    EXPECT_EQ(fillQueue(other), 8);
    EXPECT_EQ(fillQueue(flood), 0);
    TestClock::advance(500ms);
    try {
      flood.submit([] {});
      ADD_FAILURE();
    } catch (const Rejected& rejected) {
      EXPECT_EQ(rejected.retryAfter(), 500ms);
    }
    auto patient = async([&] { flood.submitWhenRoom([] {}); });
    TestClock::settle();
    other.shutdownNow();
    patient.get();
  });
}

TEST(AProcessWithNoQueue, RefusesAtOnce) {
  simulatedWith({.maxRunning = 2, .maxQueued = 0}, [] {
    auto first = newVirtualThreadPool({.weight = 1});
    auto second = newVirtualThreadPool({.weight = 1});
    EXPECT_EQ(fillQueue(first), 2);
    EXPECT_EQ(fillQueue(second), 0);
    second.submitWhenRoom([] {}).get();
  });
}

TEST(AProcessWhoseOldestTaskIsTooOld, RefusesThoseWhoFillItsQueue) {
  simulatedWith({.maxRunning = 1, .maxQueueDelay = 100ms}, [] {
    auto flood = newVirtualThreadPool({.weight = 1});
    auto other = newVirtualThreadPool({.weight = 1});
    for (int i = 0; i < 10; ++i) flood.submit(sleeping(1s));
    TestClock::advance(101ms);
    EXPECT_EQ(fillQueue(flood), 0);
    EXPECT_TRUE(other.trySubmit([] {}));
  });
}

TEST(AnExecutorWhoseOldestTaskIsTooOld, RefusesUntilThatHasStarted) {
  simulated([] {
    auto pool = newVirtualThreadPool({.maxRunning = 1, .maxQueueDelay = 100ms});
    for (int i = 0; i < 2; ++i) pool.submit({.priority = Priority::low}, sleeping(1s));
    TestClock::advance(101ms);
    EXPECT_EQ(reasonOf<Rejected>([&] { pool.submit([] {}); }), RejectReason::overloaded);
    TestClock::advance(1s);
    EXPECT_TRUE(pool.trySubmit([] {}));
  });
}

TEST(TheLoadSnapshot, HasHysteresis) {
  simulatedWith({.maxRunning = 1, .maxQueued = 10}, [] {
    auto tenant = newVirtualThreadPool({.name = "a", .weight = 2});
    for (int i = 0; i < 10; ++i) tenant.submit(sleeping(1s));
    EXPECT_FALSE(loadSnapshot().overloaded);
    fillQueue(tenant);
    TestClock::advance(4s);
    const LoadSnapshot load = loadSnapshot();
    EXPECT_EQ(
        std::tuple(load.running, load.queued, load.oldestWait, load.pressure, load.overloaded),
        std::tuple(1, 6, 4s, 0.6, true));
    ASSERT_EQ(load.tenants.size(), 1U);
    EXPECT_EQ(std::tuple(load.tenants[0].name, load.tenants[0].weight, load.tenants[0].tasks),
              std::tuple("a", 2, tenant.stats()));
    TestClock::advance(1s);
    EXPECT_FALSE(loadSnapshot().overloaded);
    tenant.stop({});
    EXPECT_TRUE(loadSnapshot().tenants.empty());
  });
}

TEST(Metrics, AddNamesakesUpAndEscapeNames) {
  const std::string name = "é\"} 1\n\\\xff";
  auto first = newVirtualThreadPool({.name = name, .weight = 1});
  auto second = newVirtualThreadPool({.name = name, .weight = 1});
  first.submit([] {}).get();
  second.submit([] {}).get();
  const std::string text = metricsText();
  EXPECT_TRUE(contains(text,
                       "# TYPE weft_tenant_tasks_completed_total counter\n"
                       "weft_tenant_tasks_completed_total{tenant=\"é\\\"} 1\\n\\\\\uFFFD\"} 2\n"));
  EXPECT_TRUE(contains(text, "\nweft_overloaded 0\n"));
}

TEST(ChangedLimits, MaxRunningActsAtOnceAndCancelsNothing) {
  simulated([] {
    auto pool = newVirtualThreadPool({.maxRunning = 1});
    for (int i = 0; i < 10; ++i) pool.submit(sleeping(1s));
    pool.setMaxRunning(4);
    EXPECT_EQ(pool.stats(), (ExecutorStats{.queued = 6, .running = 4}));
    pool.setMaxRunning(2);
    EXPECT_EQ(pool.stats().running, 4U);
    TestClock::advance(1s);
    EXPECT_EQ(pool.stats(), (ExecutorStats{.queued = 4, .running = 2, .completed = 4}));
    pool.setMaxRunning(std::nullopt);
    EXPECT_EQ(pool.stats().running, 6U);
  });
}

TEST(ChangedLimits, MaxQueuedLetsSubmittersInAndThrowsNoTaskOut) {
  simulatedWith({.maxRunning = 1}, [] {
    for (const auto weight : {std::optional<unsigned>(), std::optional(1U)}) {
      auto pool = newVirtualThreadPool({.maxRunning = 1, .maxQueued = 1, .weight = weight});
      EXPECT_EQ(fillQueue(pool), 2);
      auto submitter = async([&] { pool.submitWhenRoom(sleeping(1s)); });
      TestClock::settle();
      pool.setMaxQueued(3);
      EXPECT_EQ(pool.stats().queued, 2U);
      EXPECT_EQ(fillQueue(pool), 1);
      pool.setMaxQueued(0);
      EXPECT_EQ(fillQueue(pool), 0);
      submitter.get();
      pool.stop({});
      EXPECT_EQ(pool.stats().completed, 4U);
    }
  });
}

TEST(ChangedLimits, AWeightChangesTheShareOfTheProcessPlaces) {
  simulatedWith({.maxRunning = 4}, [] {
    auto first = newVirtualThreadPool({.maxRunning = 1, .weight = 1});
    auto second = newVirtualThreadPool({.weight = 1000});
    for (int i = 0; i < 250; ++i) first.submit(sleeping(10ms)), second.submit(sleeping(10ms));
    TestClock::advance(100ms);
    first.setMaxRunning(4);
    first.setWeight(3000);
    const auto before = first.stats().completed;
    TestClock::advance(500ms);
    EXPECT_NEAR(static_cast<double>(first.stats().completed - before), 150, 10);
    first.shutdownNow();
    second.shutdownNow();
  });
}

TEST(ChangedLimits, BadOnesAreRefused) {
  auto pool = newVirtualThreadPool();
  auto tenant = newVirtualThreadPool({.weight = 1});
  EXPECT_THROW(pool.setMaxRunning(0), std::invalid_argument);
  EXPECT_THROW(tenant.setWeight(0), std::invalid_argument);
  EXPECT_TRUE(contains(messageOf<std::logic_error>([&] { pool.setWeight(2); }), "is no tenant"));
  EXPECT_THROW(newCallerExecutor().setMaxQueued(1), std::logic_error);
}

TEST(ProcessPlaces, ServeEverySubmitterOfManyTenantsWhenTheQueueIsFull) {
  simulatedWith({.maxRunning = 3, .maxQueued = 5}, [] {
    std::atomic<int> ran = 0;
    inParallel(40, [&](int i) {
      auto tenant =
          newVirtualThreadPool({.maxRunning = 1 + i % 2, .maxQueued = i % 4, .weight = 1 + i % 5});
      for (int task = 0; task < 5; ++task) {
        tenant.submitWhenRoom([&] {
          EXPECT_LE(loadSnapshot().running, 3U);
          this_thread::sleepFor(1ms);
          ++ran;
        });
      }
    });
    EXPECT_EQ(ran, 200);
  });
}

}  // namespace
}  // namespace weft::test
