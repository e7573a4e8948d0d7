// Schedules on the wall clock, and what can be done with a job and learnt of it.

#include "support/harness.hpp"
#include "utc_time.hpp"

namespace weft::test {
namespace {

Cron utcCron(std::string_view expression) { return Cron(expression, Cron::Zone::utc); }

// A scheduler under the test clock, and the wall times at which its tasks ran.
struct JobScene {
  JobScene() { setClock("2027-06-01 00:00"); }

  static void setClock(const std::string& time) { TestClock::setWallTime(utcTime(time)); }
  auto note() {
    return [this] { runs.push_back(utcText(Clock::wallNow()).substr(5)); };
  }
  auto noteAndSleep(Duration length) {
    return [this, length] { note()(), this_thread::sleepFor(length); };
  }

  Strings runs;
  ScheduledExecutor scheduler = newScheduledThreadPool(1, "jobs");
};

TEST(WallSchedule, FollowsAClockThatIsSetEitherWay) {
  simulated([] {
    JobScene scene;
    scene.scheduler.schedule(scene.note(), utcTime("2027-06-01 01:00"));
    scene.scheduler.schedule(scene.note(), utcTime("2027-06-01 09:00"));
    scene.scheduler.schedule(scene.note(), 3h);
    JobScene::setClock("2027-06-01 08:00");
    EXPECT_EQ(scene.runs, Strings{"06-01 08:00"});
    JobScene::setClock("2027-05-31 23:00");
    scene.scheduler.schedule(scene.note(), utcTime("2027-05-31 23:30"));
    TestClock::advance(24h);
    EXPECT_EQ(scene.runs, (Strings{"06-01 08:00", "05-31 23:30", "06-01 02:00", "06-01 09:00"}));
  });
}

TEST(WallSchedule, TakesAnyUnitAndTimeAndCanBeCancelled) {
  using Days = std::chrono::sys_days;
  auto scheduler = newScheduledThreadPool(1);
  const auto soon = std::chrono::system_clock::now() + 5ms;
  auto never = scheduler.schedule([] {}, Days::max());
  EXPECT_GE(scheduler.schedule([] { return std::chrono::system_clock::now(); }, soon).get(), soon);
  scheduler.schedule([] {}, Days::min()).get();
  EXPECT_FALSE(never.ready());
  never.cancel();
  EXPECT_THROW(never.get(), TaskCancelled);
}

TEST(CronJob, MakesOneLateRunAfterASuspensionOrMakesUpAll) {
  simulated([] {
    JobScene scene;
    const auto job = scene.scheduler.scheduleCron(scene.note(), utcCron("0 * * * *"));
    const auto eager = scene.scheduler.scheduleCron([] {}, utcCron("0 * * * *"),
                                                    {.missedRuns = MissedRuns::makeUp});
    EXPECT_EQ(job.nextRun(), utcTime("2027-06-01 01:00"));
    JobScene::setClock("2027-06-01 05:20");
    TestClock::advance(1h);
    EXPECT_EQ(scene.runs, (Strings{"06-01 05:20", "06-01 06:00"}));
    EXPECT_EQ(job.stats().skipped, 4U);
    EXPECT_EQ(eager.stats().runs, 6U);

    eager.finish();
    JobScene::setClock("2077-06-01 00:30");
    EXPECT_EQ(job.nextRun(), utcTime("2077-06-01 01:00"));
  });
}

TEST(CronJob, RepeatsNoFixedTimeWhenTheClockIsCorrected) {
  simulated([] {
    JobScene scene;
    scene.scheduler.scheduleCron(scene.note(), utcCron("0 3 * * *"));
    const auto often = scene.scheduler.scheduleCron([] {}, utcCron("*/10 * * * *"));
    TestClock::advance(3h);
    TestClock::setWallTime(Clock::wallNow() - 2s);
    EXPECT_EQ(often.nextRun(), utcTime("2027-06-01 03:10"));
    JobScene::setClock("2027-06-01 02:05");
    EXPECT_EQ(often.nextRun(), utcTime("2027-06-01 02:10"));
    TestClock::advance(25h);
    EXPECT_EQ(scene.runs, (Strings{"06-01 03:00", "06-02 03:00"}));
  });
}

TEST(CronJob, FollowsAClockThatWasFarAhead) {
  simulated([] {
    JobScene scene;
    const auto job = scene.scheduler.scheduleCron(scene.noteAndSleep(1min), utcCron("0 3 * * *"));
    JobScene::setClock("2026-01-01 00:00");
    TestClock::advance(3h);
    JobScene::setClock("2025-02-02 00:00");  // During the run.
    TestClock::advance(4h);
    EXPECT_EQ(scene.runs, (Strings{"01-01 03:00", "02-02 03:00"}));
    EXPECT_EQ(job.stats().runs, 2U);
  });
}

TEST(Job, FinishLetsThePresentRunEndAndMakesNoMore) {
  simulated([] {
    JobScene scene;
    const auto began = Clock::now();
    const auto running = scene.scheduler.scheduleAtFixedRate(scene.noteAndSleep(5min), 0s, 1min);
    const auto queued = scene.scheduler.scheduleAtFixedRate(scene.note(), 1s, 1min);
    const auto waiting = scene.scheduler.scheduleCron(scene.note(), utcCron("@daily"));
    TestClock::advance(1min);
    for (const PeriodicTask& job : {running, queued, waiting}) {
      job.finish();
      EXPECT_FALSE(job.nextRun() || job.runNow() || job.reschedule(1s));
    }
    EXPECT_TRUE(queued.waitFor(0s) && waiting.waitFor(0s));
    running.wait();
    EXPECT_EQ(Clock::now() - began, 5min);
    EXPECT_EQ(scene.runs.size(), 1U);
    EXPECT_TRUE(scene.scheduler.jobs().empty());
  });
}

TEST(Job, PromisesNoRunOnceItsSchedulerIsShutDown) {
  simulated([] {
    JobScene scene;
    const auto job = scene.scheduler.scheduleAtFixedRate(scene.noteAndSleep(5min), 0s, 1min);
    TestClock::advance(2min);
    scene.scheduler.shutdown();
    EXPECT_FALSE(job.nextRun());
    EXPECT_FALSE(job.runNow());
    EXPECT_FALSE(job.reschedule(1s));
    EXPECT_EQ(scene.scheduler.jobs().at(0).lateBy, 0s);
    job.wait();
    EXPECT_EQ(scene.runs.size(), 1U);
  });
}

TEST(Job, RunNowKeepsTheBeatAndNeverOverlaps) {
  simulated([] {
    JobScene scene;
    scene.scheduler.setMaxRunning(4);
    const auto job = scene.scheduler.scheduleAtFixedRate(scene.noteAndSleep(5min), 1h, 1h);
    TestClock::advance(10min);
    EXPECT_TRUE(job.runNow());
    TestClock::settle();
    EXPECT_EQ(job.nextRun(), utcTime("2027-06-01 01:00"));
    EXPECT_TRUE(job.runNow() && job.runNow());
    TestClock::advance(1h);
    EXPECT_EQ(scene.runs, (Strings{"06-01 00:10", "06-01 00:15", "06-01 01:00"}));
  });
}

TEST(Job, CanBeRescheduledWhileItWaitsRunsOrIsQueued) {
  simulated([] {
    JobScene scene;
    const auto job = scene.scheduler.scheduleWithFixedDelay(scene.noteAndSleep(5min), 24h, 24h);
    EXPECT_THROW(job.reschedule(0s), std::invalid_argument);
    EXPECT_TRUE(job.reschedule(10min));
    TestClock::advance(26min);
    EXPECT_FALSE(job.nextRun()) << "a fixed delay counts from the end of the run";
    EXPECT_TRUE(job.reschedule(utcCron("0 * * * *")));
    TestClock::advance(44min);
    scene.scheduler.schedule([] { this_thread::sleepFor(1h); }, 0s);
    TestClock::advance(55min);
    EXPECT_TRUE(job.reschedule(30min));
    TestClock::advance(1h);
    EXPECT_EQ(scene.runs,
              (Strings{"06-01 00:10", "06-01 00:25", "06-01 01:00", "06-01 02:35", "06-01 03:05"}));
  });
}

TEST(Job, ARunThatOverrunsIsCancelledAndFailsUnderItsName) {
  ErrorLog errors;
  simulated([] {
    JobScene scene;
    int stopRequests = 0;
    auto body = [&, run = 0]() mutable {
      const std::stop_callback onStop(this_thread::stopToken(), [&] { ++stopRequests; });
      EXPECT_EQ(this_thread::deadline().when(), Clock::now() + 10s);
      if (++run == 1) this_thread::sleepFor(24h);
      const Uncancellable ignoresIt;
      this_thread::sleepFor(run == 2 ? 20s : 9s);
    };
    const auto job =
        scene.scheduler.scheduleAtFixedRate(body, 0s, 1min, {.name = "backup", .runTimeout = 10s});
    TestClock::advance(150s);
    EXPECT_EQ(stopRequests, 2);
    EXPECT_EQ(job.stats().runs, 3U);
    EXPECT_EQ(job.stats().failures, 2U);
    EXPECT_THROW(std::rethrow_exception(job.stats().lastError), TimedOut);
    EXPECT_THROW(scene.scheduler.scheduleAtFixedRate([] {}, 0s, 1s, {.runTimeout = 0s}),
                 std::invalid_argument);
  });
  EXPECT_EQ(errors.entries(), Strings(2, "backup: weft: the time was up"));
}

TEST(Job, AnOverrunIsATimeoutAlsoIfALibraryCallsItSomethingElse) {
  ErrorLog errors;
  simulated([] {
    JobScene scene;
    auto query = [] {
      try {
        this_thread::sleepFor(1h);
      } catch (const Cancelled&) {
        throw std::runtime_error("lost connection");
      }
    };
    const auto job =
        scene.scheduler.scheduleAtFixedRate(query, 0s, 1h, {.name = "report", .runTimeout = 10s});
    TestClock::advance(1min);
    try {
      std::rethrow_exception(job.stats().lastError);
    } catch (const TimedOut& overrun) {
      EXPECT_EQ(messageOf<std::runtime_error>([&] { std::rethrow_if_nested(overrun); }),
                "lost connection");
    }
  });
  EXPECT_EQ(errors.entries(), Strings{"report: weft: the time was up"});
}

TEST(Job, IsListedAsWaitingRunningStarvedOrHung) {
  simulated([] {
    JobScene scene;
    auto other = newScheduledThreadPool(1, "jobs");
    other.scheduleAtFixedRate([] {}, 1h, 1h);
    scene.scheduler.scheduleCron([] {}, utcCron("*/2  * * * *"), {.name = "report"});
    scene.scheduler.scheduleAtFixedRate(scene.noteAndSleep(24h), 0s, 5min, {.name = "import"});
    auto states = [&] {
      Strings all;
      for (const JobInfo& job : scene.scheduler.jobs())
        all.push_back(job.name + ", " + job.schedule + ": " + toString(job.state));
      return all;
    };
    TestClock::advance(1min);
    EXPECT_EQ(states(), (Strings{"import, every 5 min: running", "report, */2 * * * *: waiting"}));
    TestClock::advance(5min);
    EXPECT_EQ(states(), (Strings{"import, every 5 min: hung", "report, */2 * * * *: starved"}));
    const std::vector<JobInfo> jobs = scene.scheduler.jobs();
    EXPECT_EQ(jobs[0].runningFor, 6min);
    EXPECT_EQ(jobs[1].lateBy, 4min);
    EXPECT_EQ(jobs[1].nextRun, utcTime("2027-06-01 00:02"));
    scene.scheduler.shutdownNow();
  });
}

TEST(Job, ShowsInDumpsAndMetricsWhoseCountersDoNotFall) {
  inFreshProcess([] {
    simulated([] {
      JobScene scene;
      const std::string name = "2\"nd\n";
      const std::string labels = R"({executor="jobs",name="2\"nd\n"} )";
      const auto twin = scene.scheduler.scheduleAtFixedRate([] {}, 0s, 1s, {.name = name});
      scene.scheduler.scheduleAtFixedRate([] {}, 1min, 1min, {.name = name});
      TestClock::advance(2s);
      twin.finish();
      scene.scheduler.scheduleAtFixedRate(scene.noteAndSleep(24h), 0s, 1s, {.name = "stuck"});
      TestClock::advance(88s);

      const std::string metrics = metricsText();
      EXPECT_TRUE(contains(metrics, "weft_job_runs_total" + labels + "3\n"));
      EXPECT_TRUE(contains(metrics, "weft_job_starved" + labels + "1\n"));
      EXPECT_TRUE(contains(metrics, "weft_job_late_seconds" + labels + "30\n"));
      EXPECT_TRUE(
          contains(metrics, "weft_job_next_run_timestamp_seconds" + labels + "1811808060\n"));
      EXPECT_TRUE(contains(metrics, "weft_job_hung{executor=\"jobs\",name=\"stuck\"} 1\n"));
      EXPECT_TRUE(contains(threadDump(), R"(
Jobs:
  "stuck" of executor "jobs" (every 1 s): hung for 88 s, next run late by 87 s; runs 0, failures 0, skipped 0
  "2\"nd\x0a" of executor "jobs" (every 1 min): starved, next run late by 30 s; runs 0,)"));
      scene.scheduler.shutdownNow();
    });
  });
}

TEST(Job, CanBeControlledFromManyThreadsAtOnce) {
  auto scheduler = newScheduledThreadPool(4);
  std::atomic<int> inRun = 0;
  std::atomic<int> runs = 0;
  const auto job = scheduler.scheduleAtFixedRate(
      [&] {
        EXPECT_EQ(++inRun, 1);
        this_thread::yield();
        --inRun;
        ++runs;
      },
      1h, 1h);
  inParallel(4, [&](int thread) {
    for (int i = 0; i < rounds(100); ++i) {
      const int before = runs;
      EXPECT_TRUE(thread == 0 ? job.reschedule(utcCron("@yearly")) : job.reschedule(1h));
      EXPECT_TRUE(job.runNow());
      EXPECT_EQ(scheduler.jobs().size(), 1U);
      while (runs == before) this_thread::yield();
    }
  });
  job.finish();
  job.wait();
  EXPECT_EQ(job.stats().runs, static_cast<std::uint64_t>(runs));
}

}  // namespace
}  // namespace weft::test
