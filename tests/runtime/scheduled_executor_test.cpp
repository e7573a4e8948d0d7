#include "support/harness.hpp"

namespace weft::test {
namespace {

// The times of runs, in seconds from its construction.
class Timeline {
 public:
  void mark() { marks_.push_back(static_cast<int>((Clock::now() - start_) / 1s)); }
  [[nodiscard]] const Ints& marks() const { return marks_; }

 private:
  Clock::time_point start_ = Clock::now();
  Ints marks_;
};

TEST(Scheduled, RunsOnTimeAndAtMostNAtOnce) {
  simulated([] {
    Timeline starts;
    auto scheduler = newScheduledThreadPool(2, "job");
    for (int i = 0; i < 5; ++i) {
      scheduler.schedule(
          [&] {
            EXPECT_TRUE(this_thread::name().starts_with("job"));
            starts.mark();
            this_thread::sleepFor(10s);
          },
          3s);
    }
    TestClock::advance(1min);
    EXPECT_EQ(starts.marks(), (Ints{3, 3, 13, 13, 23}));
  });
}

TEST(Scheduled, EqualDeadlinesStartInSubmissionOrder) {
  Ints order;
  Ints expected;
  auto scheduler = newScheduledThreadPool(1);
  Future<void> last;
  const Deadline when = 5ms;
  for (int i = 0; i < rounds(2000); ++i) {
    expected.push_back(i);
    onVirtual([&] { last = scheduler.schedule([&, i] { order.push_back(i); }, when); });
  }
  last.get();
  EXPECT_EQ(order, expected);
}

TEST(Scheduled, CancelledTasksAreFreedAtOnceAndOutsideItsLocks) {
  auto scheduler = newScheduledThreadPool(1);
  int freed = 0;
  auto onFree = [&] {
    ++freed;
    if (freed % 1000 == 0) scheduler.schedule([] {}, 1h).cancel();
  };
  std::vector<Future<void>> futures(rounds(50'000));
  for (auto& future : futures)
    future = scheduler.schedule([capture = OnDestruction(onFree)] {}, 1h);
  for (int i = 0; i < std::ssize(futures); ++i) {
    futures[i].cancel();
    ASSERT_EQ(freed, i + 1);
  }
}

TEST(Scheduled, CancellationRacesWithTheStart) {
  auto scheduler = newScheduledThreadPool(2);
  for (int i = 0; i < rounds(2000); ++i) {
    bool ran = false;
    auto future = scheduler.schedule([&] { ran = true; }, 20us);
    spinFor(i % 100 * 1us);
    future.cancel();
    const bool cancelled = reasonOf<TaskCancelled>([&] { future.get(); }).has_value();
    ASSERT_NE(cancelled, ran);
  }
}

TEST(Scheduled, ShutdownCancelsWhatHasNotStartedAndLetsARunFinish) {
  simulated([] {
    Timeline ends;
    auto scheduler = newScheduledThreadPool(1);
    const auto periodic = scheduler.scheduleAtFixedRate(
        [&] {
          this_thread::sleepFor(5s);
          ends.mark();
        },
        0s, 1s);
    auto queued = scheduler.schedule([] {}, 1s);
    auto distant = scheduler.schedule([] {}, 1h);
    TestClock::advance(2s);
    scheduler.shutdown();
    EXPECT_EQ(reasonOf<TaskCancelled>([&] { queued.get(); }), CancelReason::shutdown);
    EXPECT_EQ(reasonOf<TaskCancelled>([&] { distant.get(); }), CancelReason::shutdown);
    EXPECT_THROW(scheduler.schedule([] {}, 0s), Rejected);
    EXPECT_THROW(scheduler.scheduleAtFixedRate([] {}, 0s, 1s), Rejected);
    EXPECT_TRUE(scheduler.awaitTermination(1min));
    EXPECT_TRUE(periodic.waitFor(0s));
    EXPECT_EQ(ends.marks(), Ints{5});
  });
}

TEST(Scheduled, RefusesBadArguments) {
  auto scheduler = newScheduledThreadPool(1);
  EXPECT_THROW(scheduler.scheduleAtFixedRate([] {}, 0s, 0s), std::invalid_argument);
  EXPECT_THROW(scheduler.scheduleWithFixedDelay([] {}, 0s, -1s), std::invalid_argument);
  EXPECT_THROW(static_cast<void>(newScheduledThreadPool(0)), std::invalid_argument);
}

// Each run takes the next of `lengths`, and later ones take no time.
auto runsOf(Timeline& starts, std::vector<std::chrono::seconds> lengths) {
  return [&starts, lengths = std::move(lengths)] {
    const std::size_t run = starts.marks().size();
    starts.mark();
    if (run < lengths.size()) this_thread::sleepFor(lengths[run]);
  };
}

TEST(Periodic, AFixedRateDoesNotDriftAndAFixedDelayCountsFromTheEnd) {
  simulated([] {
    Timeline rate;
    Timeline delay;
    auto scheduler = newScheduledThreadPool(2);
    scheduler.scheduleAtFixedRate(runsOf(rate, {3s, 9s, 1s}), 2s, 10s);
    scheduler.scheduleWithFixedDelay(runsOf(delay, {3s, 9s, 1s}), 2s, 10s);
    TestClock::advance(45s);
    EXPECT_EQ(rate.marks(), (Ints{2, 12, 22, 32, 42}));
    EXPECT_EQ(delay.marks(), (Ints{2, 15, 34, 45}));
  });
}

TEST(Periodic, AnOverrunOrAStallGivesOneLateRunAndNoBurst) {
  simulated([] {
    Timeline starts;
    auto scheduler = newScheduledThreadPool(4);
    scheduler.scheduleAtFixedRate(runsOf(starts, {35s}), 0s, 10s);
    TestClock::advance(51s);
    TestClock::stall(44s);
    TestClock::advance(16s);
    EXPECT_EQ(starts.marks(), (Ints{0, 35, 40, 50, 95, 100, 110}));
  });
}

TEST(Periodic, ARunThatThrowsIsReportedAndTheScheduleGoesOn) {
  ErrorLog log;
  simulated([] {
    auto scheduler = newScheduledThreadPool(1, "ping");
    scheduler.scheduleAtFixedRate([] { throw std::runtime_error("boom"); }, 0s, 1s);
    TestClock::advance(2s);
  });
  EXPECT_EQ(log.entries(), (Strings{"ping-1: boom", "ping-2: boom", "ping-3: boom"}));
}

TEST(Periodic, CancelEndsARunInProgressAndWaitSeesTheCallableGone) {
  simulated([] {
    auto scheduler = newScheduledThreadPool(1);
    for (const auto first : {0s, 60s}) {
      bool freed = false;
      const auto task = scheduler.scheduleAtFixedRate(
          [capture = OnDestruction([&] { freed = true; })] { this_thread::sleepUntil({}); }, first,
          1s);
      EXPECT_FALSE(task.waitFor(10s));
      task.cancel();
      task.wait();
      EXPECT_TRUE(freed);
    }
  });
}

TEST(Periodic, ARunMayCancelItsOwnScheduleOrDestroyItsScheduler) {
  simulated([] {
    auto scheduler = std::make_unique<ScheduledExecutor>(1, "own");
    int runs = 0;
    PeriodicTask task;
    task = scheduler->scheduleAtFixedRate(
        [&] {
          EXPECT_THROW(task.wait(), std::system_error);
          if (++runs == 2) task.cancel();
        },
        1s, 1s);
    task.wait();
    EXPECT_EQ(runs, 2);
    scheduler->scheduleAtFixedRate([&] { scheduler.reset(); }, 1s, 1s).wait();
    EXPECT_EQ(scheduler, nullptr);
  });
}

TEST(Periodic, RunsNeverOverlapWhileCancellationRacesOnTheRealClock) {
  auto scheduler = newScheduledThreadPool(8);
  inParallel(8, [&](int) {
    for (int i = 0; i < rounds(100); ++i) {
      bool inside = false;
      const auto task = scheduler.scheduleAtFixedRate(
          [&] {
            EXPECT_FALSE(std::exchange(inside, true));
            this_thread::yield();
            inside = false;
          },
          0s, 1us);
      this_thread::sleepFor(i * 5us);
      task.cancel();
      task.wait();
      EXPECT_FALSE(inside);
    }
  });
}

TEST(Periodic, MayMakeUpMissedRunsOrCountsThemAsSkipped) {
  simulated([] {
    Timeline madeUp;
    Timeline skipped;
    auto scheduler = newScheduledThreadPool(4);
    const auto eager = scheduler.scheduleAtFixedRate(runsOf(madeUp, {35s}), 0s, 10s,
                                                     {.missedRuns = MissedRuns::makeUp});
    const auto usual = scheduler.scheduleAtFixedRate(runsOf(skipped, {35s}), 0s, 10s);
    TestClock::advance(45s);
    EXPECT_EQ(madeUp.marks(), (Ints{0, 35, 35, 35, 40}));
    EXPECT_EQ(eager.stats().runs, 5U);
    EXPECT_EQ(eager.stats().skipped, 0U);
    EXPECT_EQ(usual.stats().runs, 3U);
    EXPECT_EQ(usual.stats().skipped, 2U);
  });
}

TEST(Periodic, KeepsItsLastErrorAndMayStopOnOne) {
  ErrorLog log;
  simulated([] {
    auto scheduler = newScheduledThreadPool(1);
    auto failSecondAndThird = [run = 0]() mutable {
      if (++run == 2 || run == 3) throw std::runtime_error(std::to_string(run));
    };
    const auto goesOn = scheduler.scheduleWithFixedDelay(failSecondAndThird, 1s, 1s);
    const auto stops =
        scheduler.scheduleWithFixedDelay(failSecondAndThird, 1s, 1s, {.onError = OnError::stop});
    EXPECT_EQ(stops.stats().lastError, nullptr);
    TestClock::advance(5s);
    auto lastError = [](const PeriodicTask& task) {
      return messageOf<std::runtime_error>([&] { std::rethrow_exception(task.stats().lastError); });
    };
    EXPECT_EQ(goesOn.stats().runs, 5U);
    EXPECT_EQ(goesOn.stats().failures, 2U);
    EXPECT_EQ(lastError(goesOn), "3");
    EXPECT_TRUE(stops.waitFor(0s));
    EXPECT_EQ(stops.stats().runs, 2U);
    EXPECT_EQ(lastError(stops), "2");
  });
  EXPECT_EQ(log.entries().size(), 3U);
}

TEST(Periodic, JitterSpreadsRunsWithoutDriftAndRepeatsUnderTheTestClock) {
  auto run = [] {
    Timeline starts;
    auto scheduler = newScheduledThreadPool(1);
    EXPECT_THROW(scheduler.scheduleAtFixedRate([] {}, 0s, 1s, {.jitter = 1s}),
                 std::invalid_argument);
    scheduler.scheduleAtFixedRate(runsOf(starts, {}), 0s, 10s, {.jitter = 4s});
    TestClock::advance(995s);
    return starts.marks();
  };
  const Ints starts = TestClock::run(run);
  ASSERT_EQ(starts.size(), 100U);
  std::array<int, 10> bySecond{};
  for (int beat = 0; beat < 100; ++beat) ++bySecond.at(starts[beat] - 10 * beat);
  for (int second = 0; second < 10; ++second)
    EXPECT_EQ(bySecond[second] > 10, second < 4) << second;
  EXPECT_EQ(TestClock::run(run), starts);
}

}  // namespace
}  // namespace weft::test
