#include "support/harness.hpp"

namespace weft::test {
namespace {

TEST(TestClock, RunsADayOfAFiveSecondSchedule) {
  constexpr auto length = sanitized ? 20min : 24h;
  const int runs = TestClock::run([&] {
    int count = 0;
    auto scheduler = newScheduledThreadPool(1);
    scheduler.scheduleAtFixedRate([&] { ++count; }, 5s, 5s);
    TestClock::advance(length);
    return count;
  });
  EXPECT_EQ(runs, length / 5s);
}

TEST(TestClock, StandsStillWhileAThreadCanRunOrABlockingCallIsOut) {
  simulated([] {
    const auto start = Clock::now();
    const auto sleeper = startVirtual([] { this_thread::sleepFor(1ns); });
    for (int i = 0; i < 10'000; ++i) this_thread::yield();
    blocking([] { this_thread::sleepFor(5ms); });
    EXPECT_EQ(Clock::now(), start);
    sleeper.join();
    EXPECT_EQ(Clock::now(), start + 1ns);
  });
}

TEST(TestClock, ABusyThreadStillGivesWayToWorkThatIsDue) {
  simulated([] {
    auto scheduler = newScheduledThreadPool(1);
    const auto due = scheduler.schedule([] {}, 0s);
    while (!due.ready()) this_thread::checkpoint();
    EXPECT_TRUE(due.ready());
  });
}

TEST(TestClock, GivesTheSameInterleavingEachTime) {
  auto trace = [] {
    Ints order;
    Mutex mutex;
    inParallel(8, [&](int self) {
      for (int i = 0; i < 3000; ++i) {
        const std::lock_guard held(mutex);
        order.push_back(self);
        if (i % 1100 == self) this_thread::sleepFor(self % 3 * 1ms);
      }
    });
    return order;
  };
  const Ints first = TestClock::run(trace);
  for (int i = 0; i < 5; ++i) EXPECT_TRUE(TestClock::run(trace) == first);
}

TEST(TestClock, ReportsADeadlockByNameAndUnwindsIt) {
  bool unwound = false;
  const std::string report = messageOf<Deadlock>([&] {
    simulated([&] {
      const OnDestruction note([&] { unwound = true; });
      Channel<int> never(0);
      this_thread::sleepFor(1h);
      startVirtual("consumer", [&] { never.receive(); }).join();
    });
  });
  EXPECT_TRUE(contains(report, "\"test\" waits for a thread or task to end"));
  EXPECT_TRUE(contains(report, "\"consumer\" waits for an item from a channel"));
  EXPECT_TRUE(unwound);
}

TEST(TestClock, ReportsADeadlockThatCannotBeCancelled) {
  EXPECT_TRUE(contains(messageOf<Deadlock>([] {
                         simulated([] {
                           Mutex mutex;
                           mutex.lock();
                           mutex.lock();
                         });
                       }),
                       "\"test\" waits for a mutex"));
}

TEST(TestClock, HandsOverToRealTimeWithoutGoingBack) {
  VirtualThread survivor;
  const auto end = TestClock::run([&] {
    this_thread::sleepFor(1h);
    survivor = startVirtual([] { this_thread::sleepFor(2ms); });
    TestClock::settle();
    return Clock::now();
  });
  survivor.join();
  EXPECT_GE(Clock::now(), end + 2ms);
}

TEST(TestClock, RethrowsAndRefusesMisuse) {
  EXPECT_THROW(simulated([] { throw std::out_of_range(""); }), std::out_of_range);
  EXPECT_THROW(simulated([] { simulated([] {}); }), std::logic_error);
  EXPECT_THROW(TestClock::settle(), std::logic_error);
}

}  // namespace
}  // namespace weft::test
