#include "support/harness.hpp"

namespace weft::test {
namespace {

void sleepForever() { this_thread::sleepUntil({}); }

template <class Pool>
concept Submits = requires(Pool&& pool) {
  std::forward<Pool>(pool).submit(sleepForever);
};
template <class Pool>
concept Schedules = requires(Pool&& pool) {
  std::forward<Pool>(pool).schedule(sleepForever, 1s);
};
static_assert(Submits<Executor&> && !Submits<Executor>);
static_assert(Schedules<ScheduledExecutor&> && !Schedules<ScheduledExecutor>);

TEST(Executor, RunsAllTasksAtOnceOnThreadsNamedAfterIt) {
  simulated([] {
    const auto start = Clock::now();
    {
      auto pool = newVirtualThreadPool({.name = "db"});
      EXPECT_EQ(pool.submit([] { return this_thread::name(); }).get(), "db-1");
      EXPECT_EQ(pool.submit([] { return this_thread::name(); }).get(), "db-2");
      for (int i = 0; i < 200; ++i) pool.submit([] { this_thread::sleepFor(100ms); });
    }
    EXPECT_EQ(Clock::now() - start, 100ms);
  });
}

TEST(Executor, TasksPastMaxRunningWaitInOrder) {
  Ints order;
  Ints expected;
  {
    auto pool = newVirtualThreadPool({.maxRunning = 1});
    for (int i = 0; i < rounds(5000); ++i) {
      expected.push_back(i);
      pool.submit([&, i] {
        this_thread::yield();
        order.push_back(i);
      });
    }
  }
  EXPECT_EQ(order, expected);
  EXPECT_THROW(static_cast<void>(newVirtualThreadPool({.maxRunning = 0})), std::invalid_argument);
}

TEST(Executor, AFullQueueRejects) {
  for (const std::size_t room : {0, 2}) {
    auto pool = newVirtualThreadPool({.maxRunning = 1, .maxQueued = room});
    for (int i = 0; i < rounds(1000); ++i) pool.submit([] {}).get();  // The place is free by then.
    for (std::size_t i = 0; i <= room; ++i) pool.submit(sleepForever);
    EXPECT_EQ(reasonOf<Rejected>([&] { pool.submit([] {}); }), RejectReason::overloaded);
    EXPECT_FALSE(pool.trySubmit([] {}));
    pool.shutdownNow();
  }
}

TEST(Executor, ShutdownRefusesNewWorkAndFinishesTheRest) {
  simulated([] {
    auto pool = newVirtualThreadPool({.maxRunning = 1});
    EXPECT_FALSE(pool.awaitTermination(1s));
    pool.submit([] { this_thread::sleepFor(5s); });
    auto queued = pool.submit([] { return 2; });
    pool.shutdown();
    EXPECT_EQ(reasonOf<Rejected>([&] { pool.submit([] {}); }), RejectReason::shutDown);
    EXPECT_FALSE(pool.awaitTermination(4s));
    EXPECT_TRUE(pool.awaitTermination(2s));
    EXPECT_EQ(queued.get(), 2);
  });
}

TEST(Executor, CancellingAQueuedTaskFreesItAtOnce) {
  auto pool = newVirtualThreadPool({.maxRunning = 1});
  auto running = pool.submit(sleepForever);
  bool freed = false;
  auto queued = pool.submit([capture = OnDestruction([&] { freed = true; })] { ADD_FAILURE(); });
  queued.cancel();
  EXPECT_TRUE(freed);
  EXPECT_TRUE(queued.ready());
  pool.shutdownNow();
  EXPECT_EQ(reasonOf<TaskCancelled>([&] { queued.get(); }), CancelReason::requested);
  EXPECT_EQ(reasonOf<TaskCancelled>([&] { running.get(); }), CancelReason::shutdown);
}

TEST(Executor, SubmissionsThatRaceWithShutdownNowAreAllAccountedFor) {
  for (int round = 0; round < rounds(100); ++round) {
    auto pool = newVirtualThreadPool({.maxRunning = 1 + round % 8});
    std::atomic<int> submitted = 0;
    std::atomic<int> ran = 0;
    std::atomic<int> finished = 0;
    std::atomic<int> cancelled = 0;
    std::atomic<int> rejected = 0;
    auto submitters = async([&] {
      inParallel(3, [&](int) {
        std::vector<Future<void>> accepted;
        for (int i = 0; i < 100; ++i, ++submitted, this_thread::yield()) {
          auto future = pool.trySubmit([&, i] {
            if (i % 20 == 19) sleepForever();
            ++ran;
          });
          if (future) accepted.push_back(std::move(*future));
          if (!future) ++rejected;
        }
        for (auto& future : accepted)
          ++(reasonOf<TaskCancelled>([&] { future.get(); }) ? cancelled : finished);
      });
    });
    awaitState([&] { return submitted >= round * 3 % 300; });
    pool.shutdownNow();
    EXPECT_TRUE(pool.awaitTermination({}));
    submitters.get();
    EXPECT_EQ(finished + cancelled + rejected, 300);
    EXPECT_EQ(finished, ran);
  }
}

TEST(Executor, ATaskMayShutDownOrDestroyItsOwnExecutor) {
  auto pool = std::make_unique<Executor>(newVirtualThreadPool({.maxRunning = 1}));
  Latch queued(1);
  bool otherRan = false;
  auto destroyer = pool->submit([&] {
    queued.wait();
    pool->shutdown();
    EXPECT_FALSE(pool->awaitTermination({}));
    pool.reset();
    return otherRan;
  });
  pool->submit([&] { otherRan = true; });
  queued.countDown();
  EXPECT_TRUE(destroyer.get());
}

TEST(Executor, ACallableMayHoldTheLastReferenceToItsExecutor) {
  for (const bool discarded : {false, true}) {
    auto pool = std::make_shared<Executor>(newVirtualThreadPool({.maxRunning = 1}));
    Executor& plain = *pool;
    const std::weak_ptr watch = pool;
    Latch gate(1);
    plain.submit([&] { gate.wait(); });
    auto owner = plain.submit([pool = std::move(pool)] {});
    auto behind = plain.submit([] {});
    discarded ? plain.shutdownNow() : gate.countDown();
    owner.wait();
    EXPECT_TRUE(watch.expired());
    EXPECT_TRUE(behind.ready());
  }
}

TEST(Executor, TheDestructorCancelsDuringUnwindingAndOnACancelledThread) {
  Future<void> task;
  EXPECT_EQ("set-up", messageOf<std::runtime_error>([&] {
              auto pool = newVirtualThreadPool();
              task = pool.submit(sleepForever);
              throw std::runtime_error("set-up");
            }));
  EXPECT_TRUE(task.ready());

  for (const bool whileWaiting : {false, true}) {
    const auto owner = startVirtual([&] {
      auto pool = newVirtualThreadPool();
      task = pool.submit(sleepForever);
      if (!whileWaiting) awaitState(this_thread::cancelled);
    });
    if (whileWaiting) awaitParked(owner);
    owner.cancel();
    owner.join();
    EXPECT_TRUE(task.ready());
  }
}

TEST(Executor, MovesAndEndsTheOneItReplaces) {
  ErrorLog log;
  std::array<Executor, 2> pools{newVirtualThreadPool({.name = "old"}), newVirtualThreadPool()};
  pools[0].submit([] { throw std::runtime_error("boom"); });
  pools[0] = std::move(pools[1]);
  EXPECT_EQ(log.entries(), Strings{"old-1: boom"});
  EXPECT_EQ(pools[0].submit([] { return this_thread::name(); }).get(), "pool-1");
  EXPECT_THROW(pools[1].submit([] {}), Rejected);
  EXPECT_TRUE(pools[1].awaitTermination(0s));
}

TEST(Executor, OneThatACancelledThreadHasCapturedIsCancelledToo) {
  simulated([] {
    for (const bool inItsBody : {true, false}) {
      const auto owner = startVirtual([inItsBody, pool = newVirtualThreadPool()]() mutable {
        pool.submit(sleepForever);
        if (inItsBody) sleepForever();
      });
      TestClock::settle();
      owner.cancel();
      EXPECT_TRUE(owner.joinFor(1s));
    }
  });
}

TEST(Executor, ShutdownNowReportsNothingWhenTasksWaitForEachOther) {
  ErrorLog log;
  for (int i = 0; i < rounds(2000); ++i) {
    auto pool = newVirtualThreadPool();
    pool.submit([awaited = pool.submit(sleepForever)]() mutable { awaited.get(); });
    spinFor(i % 50 * 1us);
    pool.shutdownNow();
  }
  EXPECT_EQ(log.entries(), Strings());
}

TEST(Executor, ALoopOverTrySubmitLetsTheTasksRun) {
  simulated([] {
    auto pool = newVirtualThreadPool({.maxRunning = 1, .maxQueued = 0});
    for (int accepted = 0; accepted < 3;) accepted += pool.trySubmit([] {}) ? 1 : 0;
    EXPECT_EQ(pool.stats().completed + pool.stats().running, 3U);
  });
}

TEST(Executor, ASubmitterMayWaitForRoomInOrder) {
  simulated([] {
    for (const std::size_t room : {0, 1}) {
      auto pool = newVirtualThreadPool({.maxRunning = 1, .maxQueued = room});
      Ints order;
      const auto start = Clock::now();
      inParallel(5, [&](int i) {
        pool.submitWhenRoom([&, i] {
          order.push_back(i);
          this_thread::sleepFor(1s);
        });
        EXPECT_EQ(Clock::now() - start, std::max(0, i - static_cast<int>(room)) * 1s);
        if (i > 0) {
          EXPECT_FALSE(pool.trySubmit([] {}));
        }
      });
      EXPECT_TRUE(pool.stop({}));
      EXPECT_EQ(order, (Ints{0, 1, 2, 3, 4}));
    }
  });
}

TEST(Executor, AWaitForRoomEndsAtADeadlineACancellationOrAShutdown) {
  simulated([] {
    auto pool = newVirtualThreadPool({.maxRunning = 1, .maxQueued = 1});
    pool.submit(sleepForever);
    auto queued = pool.submit([] {});
    auto never = [] { ADD_FAILURE(); };
    EXPECT_EQ(reasonOf<Rejected>([&] { pool.submitWhenRoom(never, 1s); }),
              RejectReason::overloaded);
    EXPECT_THROW(withTimeout(1s, [&] { pool.submitWhenRoom(never); }), TimedOut);
    auto admitted = async([&] { pool.submitWhenRoom(never); });
    auto refused = async([&] { return reasonOf<Rejected>([&] { pool.submitWhenRoom(never); }); });
    TestClock::settle();
    queued.cancel();
    admitted.get();
    pool.shutdownNow();
    EXPECT_EQ(refused.get(), RejectReason::shutDown);
  });
}

TEST(Executor, StopCancelsOnlyAfterTheGracePeriod) {
  simulated([] {
    for (const auto length : {3s, 60s}) {
      auto pool = newVirtualThreadPool();
      auto task = pool.submit([length] { this_thread::sleepFor(length); });
      const auto start = Clock::now();
      EXPECT_EQ(pool.stop(10s), length == 3s);
      EXPECT_EQ(Clock::now() - start, std::min(length, 10s));
      EXPECT_TRUE(task.ready());
      EXPECT_EQ(pool.stats().cancelled, length == 3s ? 0U : 1U);
    }
  });
}

TEST(Executor, CountsItsTasks) {
  auto pool = newVirtualThreadPool({.maxRunning = 1, .maxQueued = 2});
  pool.submit([] {}).get();
  EXPECT_THROW(pool.submit([] { throw std::out_of_range(""); }).get(), std::out_of_range);
  for (int i = 0; i < 5; ++i) pool.trySubmit(sleepForever);
  EXPECT_EQ(pool.stats(),
            (ExecutorStats{.queued = 2, .running = 1, .completed = 1, .failed = 1, .rejected = 2}));
  EXPECT_FALSE(pool.stop(0s));
  EXPECT_EQ(pool.stats(),
            (ExecutorStats{.completed = 1, .failed = 1, .cancelled = 3, .rejected = 2}));
}

TEST(CallerExecutor, RunsEachTaskInsideSubmit) {
  ErrorLog log;
  auto executor = newCallerExecutor("inline");
  auto body = [&] {
    auto id = executor.submit([&] {
      EXPECT_EQ(executor.stats().running, 1U);
      EXPECT_FALSE(executor.awaitTermination({}));
      return this_thread::id();
    });
    EXPECT_TRUE(id.ready());
    EXPECT_EQ(id.get(), this_thread::id());
  };
  body();
  onVirtual(body);
  executor.submit([] { throw std::runtime_error("boom"); });
  EXPECT_EQ(log.entries(), Strings{"inline-3: boom"});
  EXPECT_TRUE(executor.stop(0s));
  EXPECT_THROW(executor.submit([] {}), Rejected);
  EXPECT_EQ(executor.stats(), (ExecutorStats{.completed = 2, .failed = 1, .rejected = 1}));
}

TEST(Executor, OthersStillWaitForTasksThatHaveStoppedIt) {
  simulated([] {
    auto pool = newVirtualThreadPool({.maxRunning = 1});
    auto stopAndGoOn = [&](std::chrono::seconds length) {
      return pool.submit([&, length] {
        EXPECT_TRUE(pool.stop(1min));
        this_thread::sleepFor(length);
      });
    };
    auto waitsForTheOther = stopAndGoOn(1h);
    auto brief = stopAndGoOn(5s);
    EXPECT_FALSE(pool.awaitTermination(30s));
    brief.get();
    pool.shutdownNow();
    EXPECT_TRUE(pool.awaitTermination(1s));
    EXPECT_THROW(waitsForTheOther.get(), TaskCancelled);
  });
}

}  // namespace
}  // namespace weft::test
