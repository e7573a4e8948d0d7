#include "support/loopback.hpp"
#include "support/timed_work.hpp"

namespace weft::test {
namespace {

void sleepAnHour() { this_thread::sleepFor(1h); }

TEST(WithTimeout, BoundsAllWaitsTogetherAndLeavesTheThreadUsable) {
  simulated([] {
    TimedWork work;
    Connection pair;
    EXPECT_EQ(withTimeout(5s, work.giving(1, 2s)), 1);
    EXPECT_THROW(withTimeout(5s,
                             [&] {
                               this_thread::sleepFor(3s);
                               EXPECT_FALSE(Latch(1).waitFor(1s));
                               readSome(pair.far, 1min);
                             }),
                 TimedOut);
    EXPECT_EQ(work.lap(), 7);
    EXPECT_FALSE(this_thread::cancelled());
    pair.near.writeAll("x");
    EXPECT_EQ(readSome(pair.far), "x");
    EXPECT_THROW(withTimeout(2s, [&] { async(work.giving(1, 1h)).get(); }), TimedOut);
    EXPECT_EQ(work.lap(), 3);
  });
}

TEST(WithTimeout, IsStickyInsideAndAllowsAPartialResult) {
  simulated([] {
    EXPECT_EQ(7, withTimeout(1s, [] {
                EXPECT_EQ(reasonOf<Cancelled>(sleepAnHour), CancelReason::timeQuota);
                EXPECT_TRUE(this_thread::cancelled());
                EXPECT_THROW(this_thread::checkpoint(), Cancelled);
                EXPECT_THROW(this_thread::sleepFor(0s), Cancelled);
                return 7;
              }));
  });
}

TEST(WithTimeout, TheLimitThatExpiredIsTheOneThatThrows) {
  simulated([] {
    TimedWork work;
    withTimeout(10s, [] { EXPECT_THROW(withTimeout(1s, sleepAnHour), TimedOut); });
    EXPECT_EQ(work.lap(), 1);
    EXPECT_THROW(withTimeout(2s,
                             [] {
                               for (;;) failureOf([] { withTimeout(10s, sleepAnHour); });
                             }),
                 TimedOut);
    EXPECT_EQ(work.lap(), 2);

    auto cancelled = async([] { withTimeout(10s, sleepAnHour); });
    cancelled.cancel();
    EXPECT_THROW(cancelled.get(), TaskCancelled);
  });
}

TEST(WithTimeout, SparesGuardedWaitsAndBoundsACleanUp) {
  simulated([] {
    TimedWork work;
    withTimeout(1s, [] {
      const Uncancellable guard;
      this_thread::sleepFor(5s);
    });
    EXPECT_EQ(work.lap(), 5);

    const auto thread = startVirtual([] {
      const OnDestruction cleanUp([] { EXPECT_THROW(withTimeout(3s, sleepAnHour), TimedOut); });
      sleepAnHour();
    });
    thread.cancel();
    thread.join();
    EXPECT_EQ(work.lap(), 3);
  });
}

TEST(WithTimeout, EndsAComputationAndWorksOnAnOrdinaryThread) {
  auto body = [] {
    EXPECT_THROW(withTimeout(1ms, sleepAnHour), TimedOut);
    EXPECT_THROW(withTimeout(1ms,
                             [] {
                               for (;;) this_thread::checkpoint();
                             }),
                 TimedOut);
    this_thread::sleepFor(1ms);
  };
  body();
  onVirtual(body);
}

TEST(WithTimeout, ThrowsIfItMadeAnExecutorsDestructorCancelWork) {
  simulated([] {
    TimedWork work;
    auto usePool = [&](std::chrono::seconds length) {
      auto pool = newVirtualThreadPool();
      pool.submit(work.giving(1, length));
      return 1;
    };
    EXPECT_EQ(withTimeout(5s, [&] { return usePool(1s); }), 1);
    EXPECT_THROW(withTimeout(5s, [&] { return usePool(1h); }), TimedOut);
    EXPECT_THROW(withTimeout(5s, [&] { withTimeout(1min, [&] { usePool(1h); }); }), TimedOut);
  });
}

TEST(TheThreadsDeadline, IsTheEarliestOfItsLimitsInForce) {
  simulated([] {
    auto left = [] { return this_thread::deadline().when() - Clock::now(); };
    EXPECT_TRUE(this_thread::deadline().never());
    auto pool = newVirtualThreadPool({.timeQuota = 9s});
    auto task = pool.submit([&] {
      EXPECT_EQ(left(), 9s);
      EXPECT_EQ(withTimeout(1min, left), 9s);
      EXPECT_EQ(withTimeout(2s, left), 2s);
      Scope shorter(5s);
      Scope longer(1min);
      EXPECT_EQ(shorter.fork(left).get(), 5s);
      EXPECT_EQ(longer.fork(left).get(), 9s);
      const Uncancellable guard;
      EXPECT_TRUE(this_thread::deadline().never());
      EXPECT_EQ(withTimeout(1min, left), 1min);
    });
    task.get();
  });
}

}  // namespace
}  // namespace weft::test
