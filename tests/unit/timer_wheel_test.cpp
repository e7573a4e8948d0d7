#include "sched/src/time/timer_wheel.hpp"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace weft::detail {
namespace {

using namespace std::chrono_literals;

struct TestTimer final : Timer {
  void expire() noexcept override {}
};

TEST(TimerWheel, AgreesWithAnOrderedMapUnderRandomOperations) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    auto anyLength = [&] { return std::chrono::nanoseconds((random() % 8) << (random() % 45)); };
    const auto wheel = std::make_unique<TimerWheel>();
    std::vector<TestTimer> timers(200);
    std::multimap<Clock::time_point, Timer*> model;  // Keeps equal keys in order of insertion.
    Clock::time_point now(1h);

    for (int step = 0; step < 5000; ++step) {
      Timer& timer = timers[random() % timers.size()];
      const bool armed = std::erase_if(model, [&](auto& entry) { return entry.second == &timer; });
      ASSERT_EQ(wheel->remove(timer), armed);
      if (random() % 4 != 0) wheel->insert(timer, model.emplace(now + anyLength(), &timer)->first);
      if (random() % 2 == 0) {
        ASSERT_EQ(wheel->earliest(),
                  model.empty() ? Clock::time_point::max() : model.begin()->first);
      }
      if (random() % 16 != 0) continue;

      now += anyLength();
      for (; !model.empty() && model.begin()->first <= now; model.erase(model.begin())) {
        ASSERT_EQ(wheel->popDue(now), model.begin()->second);
      }
      ASSERT_EQ(wheel->popDue(now), nullptr);
    }
  }
}

TEST(TimerWheel, TakesThePastAndTheEndOfTime) {
  const auto wheel = std::make_unique<TimerWheel>();
  TestTimer past;
  TestTimer never;
  wheel->insert(never, Clock::time_point::max());
  wheel->insert(past, Clock::time_point());
  EXPECT_EQ(wheel->popDue(Clock::time_point(1h)), &past);
  EXPECT_EQ(wheel->popDue(Clock::time_point::max() - 1ns), nullptr);
  EXPECT_TRUE(wheel->remove(never));
}

}  // namespace
}  // namespace weft::detail
