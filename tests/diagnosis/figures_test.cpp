#include <map>
#include <nlohmann/json.hpp>
#include <numeric>
#include <sstream>
#include <weft/inspect.hpp>

#include "seen.hpp"

namespace weft::test {
namespace {

std::uint64_t countAbove(const DelayHistogram& histogram, std::chrono::microseconds least) {
  const auto* bound =
      std::find(DelayHistogram::bounds.begin(), DelayHistogram::bounds.end(), least);
  return std::accumulate(histogram.counts.begin() + (bound - DelayHistogram::bounds.begin()) + 1,
                         histogram.counts.end(), std::uint64_t{0});
}

std::uint64_t total(const DelayHistogram& histogram) {
  return std::accumulate(histogram.counts.begin(), histogram.counts.end(), std::uint64_t{0});
}

TEST(Figures, CountThreadsByStateAndHowLongTheyWaitedForACarrier) {
  inFreshProcess([] {
    configure({.carriers = 1});
    Latch gate(1);
    std::atomic<bool> holding = false;
    std::atomic<bool> release = false;
    for (int i = 0; i < 5; ++i) startVirtual([&] { gate.wait(); });
    awaitRest(5);
    startVirtual([&] { computeUntil(holding, release); });
    awaitState([&] { return holding.load(); });
    for (int i = 0; i < 3; ++i) startVirtual([] {});
    this_thread::sleepFor(40ms);

    const RuntimeStats stats = runtimeStats();
    EXPECT_EQ((std::array{stats.threadsRunning, stats.threadsRunnable, stats.threadsWaiting}),
              (std::array<std::size_t, 3>{1, 3, 5}));
    EXPECT_EQ(stats.threadsStarted, 9U);
    EXPECT_EQ(stats.carrierLoads.at(0).queued, 3U);
    EXPECT_TRUE(contains(metricsText(), "weft_threads{state=\"waiting\"} 5\n"));
    awaitState([] {
      return runtimeStats().carrierLoads[0].heldFor > 0s &&
             runtimeStats().carrierLoads[0].cpu > 1ms;
    });

    release = true;
    gate.countDown();
    awaitState([] { return total(runtimeStats().schedulingDelay) >= 14; });
    EXPECT_GE(countAbove(runtimeStats().schedulingDelay, 30ms), 3U);
    EXPECT_GE(runtimeStats().schedulingDelay.sum, 120ms);
    awaitRest(0);
  });
}

TEST(Figures, ScaleUpTheSamplesOfABusyCarrier) {
  inFreshProcess([] {
    configure({.carriers = 1});  // So that each yield makes its thread wait for the other.
    constexpr int each = rounds(500'000);
    onVirtual([] {
      inParallel(2, [](int) {
        for (int i = 0; i < each; ++i) this_thread::yield();
      });
    });
    // There may be as few as sixty samples.
    EXPECT_NEAR(static_cast<double>(total(runtimeStats().schedulingDelay)), 2 * each, each);
  });
}

// In real time, a sleep may be over before its timer is armed.
TEST(Figures, CountEachTimerThatExpires) {
  simulated([] {
    const auto before = total(runtimeStats().timerLateness);
    inParallel(50, [](int) { this_thread::sleepFor(1s); });
    EXPECT_EQ(total(runtimeStats().timerLateness) - before, 50U);
  });
}

TEST(Figures, TellTheMemoryInStacks) {
  inFreshProcess([] {
    constexpr std::size_t used = 100 << 10;
    static Latch gate(1);
    for (int i = 0; i < 100; ++i) {
      startVirtual([] {
        std::memset(alloca(used), 1, used);
        gate.wait();
      });
    }
    awaitRest(100);
    const RuntimeStats stats = runtimeStats();
    EXPECT_GE(stats.stackBytesResident, 100 * used);
    EXPECT_LE(stats.stackBytesResident, 120 * used);
    EXPECT_GE(stats.stackBytesReserved, 100 * (std::size_t{256} << 10));
  });
}

TEST(Figures, TellEachExecutorsQueueRejectionsAndTimeOnTheCarriers) {
  auto loadOf = [](const std::string& name) {
    const auto all = runtimeStats().executors;
    const auto found =
        std::find_if(all.begin(), all.end(), [&](const auto& each) { return each.name == name; });
    return found == all.end() ? std::nullopt : std::optional(*found);
  };
  Latch gate(1);
  auto idle = newVirtualThreadPool({.name = "idle"});
  auto busy = newVirtualThreadPool({.name = "bu\"sy", .maxRunning = 1, .maxQueued = 1});
  busy.submit([&] {
    spinFor(20ms);
    gate.wait();
  });
  busy.submit([] {});
  EXPECT_FALSE(busy.trySubmit([] {}));
  awaitState([&] { return loadOf("bu\"sy")->cpu >= 20ms; });
  EXPECT_EQ(loadOf("idle")->cpu, 0s);
  const std::string text = metricsText();
  EXPECT_TRUE(contains(text, "weft_executor_tasks_queued{executor=\"bu\\\"sy\"} 1\n"));
  EXPECT_TRUE(contains(text, "weft_executor_tasks_rejected_total{executor=\"bu\\\"sy\"} 1\n"));
  gate.countDown();
  newVirtualThreadPool({.name = "gone"}).shutdown();
  EXPECT_FALSE(loadOf("gone"));

  {
    auto namesake = newVirtualThreadPool({.name = "idle"});
    namesake.submit([] {});
  }
  EXPECT_EQ(loadOf("idle")->tasks.completed, 1U);

  std::atomic<bool> holding = false;
  std::atomic<bool> release = false;
  idle.submit([&] { computeUntil(holding, release); });
  awaitState([&] { return loadOf("idle")->cpu >= 20ms; });
  release = true;
  idle.shutdown();
  idle.awaitTermination({});
}

std::map<std::string, double> counters() {
  std::map<std::string, double> values;
  std::istringstream text(metricsText());
  for (std::string line; std::getline(text, line);) {
    const std::size_t space = line.rfind(' ');
    if (line[0] != '#' && line.find("_total") != std::string::npos)
      values[line.substr(0, space)] = std::stod(line.substr(space));
  }
  return values;
}

Executor tenantAfterOneTask(const std::string& name) {
  auto tenant = newVirtualThreadPool({.name = name, .weight = 1});
  tenant.submit([] {}).get();
  return tenant;
}

TEST(Figures, NoCounterFallsAsTenantsOfOneLabelComeAndGo) {
  std::map<std::string, double> highest;
  auto expectNoFall = [&] {
    for (const auto& [series, value] : counters())
      EXPECT_GE(value, std::exchange(highest[series], value)) << series;
  };
  // The last two names are not UTF-8, and have the same label.
  for (const auto& [first, second] : {std::pair("acme", "acme"), std::pair("\xFE", "\xFF")}) {
    std::optional kept = tenantAfterOneTask(first);
    std::optional replaced = tenantAfterOneTask(second);
    expectNoFall();
    replaced->stop({});
    expectNoFall();
    replaced.reset();
    expectNoFall();
    kept.reset();
    kept = tenantAfterOneTask(first);
    auto plain = newVirtualThreadPool({.name = first});
    plain.submit([] {}).get();
    expectNoFall();
  }
  EXPECT_EQ(highest["weft_tenant_tasks_completed_total{tenant=\"acme\"}"], 3);
  EXPECT_EQ(highest["weft_executor_tasks_completed_total{executor=\"acme\"}"], 4);
  awaitState([] { return !contains(metricsText(), "acme"); });
}

TEST(Figures, KeepTheTotalsOfOnlySoManyUnusedNames) {
  inFreshProcess([] {
    auto totalAfter = [](int otherNames) {
      for (int i = 0; i < otherNames; ++i)
        newVirtualThreadPool({.name = std::to_string(i)}).shutdown();
      const auto tenant = newVirtualThreadPool({.name = "old", .weight = 1});
      return counters().at("weft_tenant_tasks_completed_total{tenant=\"old\"}");
    };
    tenantAfterOneTask("old").shutdown();
    awaitState([] { return runtimeStats().executors.empty(); });
    EXPECT_EQ(totalAfter(4095), 1);
    EXPECT_EQ(totalAfter(4096), 0);
  });
}

TEST(Trace, TellsWhoRanWhereAndWhyItStopped) {
  Trace trace;
  EXPECT_THROW(Trace{}, std::logic_error);
  Latch gate(1);
  const auto thread = startVirtual("tra\"ced", [&] {
    spinFor(2ms);
    gate.wait();
  });
  awaitRest(1);
  gate.countDown();
  thread.join();
  awaitRest(0);

  std::vector<TraceEvent> turns = trace.stop();
  EXPECT_TRUE(trace.stop().empty());
  std::erase_if(turns, [&](const TraceEvent& turn) {
    return turn.thread != thread.id() || turn.end == TraceEvent::End::yielded ||
           turn.end == TraceEvent::End::preempted;
  });
  std::sort(turns.begin(), turns.end(),
            [](const TraceEvent& a, const TraceEvent& b) { return a.begin < b.begin; });
  ASSERT_EQ(turns.size(), 2U);
  EXPECT_EQ(turns[0].waitsFor, "a latch");
  EXPECT_NE(turns[1].end, TraceEvent::End::parked);

  const auto events = nlohmann::json::parse(traceJson(turns)).at("traceEvents");
  EXPECT_EQ(events.at(0).at("args").at("name"), "weft-carrier-" + std::to_string(turns[0].carrier));
  EXPECT_EQ(events.at(1).at("name"), "tra\"ced");
  EXPECT_EQ(events.at(1).at("args").at("then"), "parked for a latch");
  EXPECT_EQ(nlohmann::json::parse(traceJson({})).at("traceEvents").size(), 0U);
}

TEST(Trace, HasATurnThatOutlastsIt) {
  std::atomic<bool> holding = false;
  std::atomic<bool> release = false;
  const auto hog = startVirtual("hog", [&] { computeUntil(holding, release); });
  awaitState([&] { return holding.load(); });
  std::vector<TraceEvent> turns = Trace().stop();
  std::erase_if(turns, [&](const TraceEvent& turn) { return turn.thread != hog.id(); });
  release = true;
  hog.join();
  ASSERT_EQ(turns.size(), 1U);
  EXPECT_EQ(turns[0].name, "hog");
  EXPECT_EQ(turns[0].end, TraceEvent::End::notYet);
}

TEST(Trace, KeepsTheNewestTurnsThatFit) {
  EXPECT_THROW(Trace{10}, std::invalid_argument);
  const std::size_t room = 10 * runtimeStats().carriers;
  Trace trace(64 * room);
  std::uint64_t last = 0;
  for (std::size_t i = 0; i < 3 * room; ++i) last = async(this_thread::id).get();
  const std::vector<TraceEvent> turns = trace.stop();
  EXPECT_LE(turns.size(), room);
  EXPECT_GE(std::count_if(turns.begin(), turns.end(),
                          [&](const TraceEvent& turn) { return turn.thread == last; }),
            1);
  EXPECT_TRUE(
      std::is_sorted(turns.begin(), turns.end(), [](const TraceEvent& a, const TraceEvent& b) {
        return std::pair(a.carrier, a.begin) < std::pair(b.carrier, b.begin);
      }));
}

}  // namespace
}  // namespace weft::test
