#include <cmath>
#include <random>

#include "support/loopback.hpp"

namespace weft::test {
namespace {

using Seconds = std::chrono::duration<double>;
using std::chrono::hours;
using std::chrono::nanoseconds;
using std::chrono::steady_clock;

TEST(Duration, IsParsedWithUnits) {
  EXPECT_EQ(parseDuration("500ms").nanoseconds(), 500ms);
  EXPECT_EQ(parseDuration("1.1").nanoseconds(), 1100ms);
  EXPECT_EQ(parseDuration("1d 2h30min 7us").nanoseconds(), 26h + 30min + 7us);
  EXPECT_EQ(parseDuration("1e300d").nanoseconds(), nanoseconds::max());
  for (const char* text : {"", "ms", "5x", "1s5", "-1s", "1m-5s", "nan", "inf", "1e999"})
    EXPECT_THROW(static_cast<void>(parseDuration(text)), std::invalid_argument) << text;
}

TEST(Duration, RoundsUpAndSaturates) {
  using Picoseconds = std::chrono::duration<long, std::pico>;
  using Unsigned = std::chrono::duration<std::uint64_t, std::nano>;
  EXPECT_EQ(Duration(Picoseconds(1001)).nanoseconds(), 2ns);
  EXPECT_EQ(Duration(Seconds(0.25)).nanoseconds(), 250ms);
  for (const Duration huge : {Duration(hours::max()), Duration(Unsigned::max()),
                              Duration(Seconds(INFINITY)), Duration(std::chrono::years(300))}) {
    EXPECT_EQ(huge.nanoseconds(), nanoseconds::max());
    EXPECT_TRUE(Deadline(huge).never());
  }
  for (const Duration none :
       {Duration(hours::min()), Duration(-1ns), Duration(Seconds(-INFINITY))}) {
    EXPECT_EQ(none.nanoseconds(), 0ns);
  }
  EXPECT_TRUE(Deadline(steady_clock::time_point::max()).never());
  EXPECT_TRUE(Deadline(std::chrono::time_point<steady_clock, hours>::max()).never());
  EXPECT_TRUE(Deadline(steady_clock::time_point::min()).passed());
}

TEST(Time, EveryTimedCallTakesExtremeDurations) {
  simulated([] {
    Semaphore semaphore(0);
    Latch latch(1);
    Mutex mutex;
    ConditionVariable condition;
    auto scheduler = newScheduledThreadPool(1);
    auto listener = TcpListener::bind("127.0.0.1:0");
    Connection pair(listener);
    const auto thread = startVirtual([&] { latch.wait(); });
    auto future = async([&] { latch.wait(); });
    WaitGroup group;
    group.add();
    Channel<int> channel(0);
    auto udp = UdpSocket::bind("127.0.0.1:0");
    ResourcePool<int> pool({.size = 1}, [] { return 0; });
    const auto lease = pool.acquire();
    const auto endless = [&] { latch.wait(); };
    const std::vector<std::function<void(Seconds)>> calls{
        [](Seconds d) { this_thread::sleepFor(d); },
        [&](Seconds d) { EXPECT_FALSE(semaphore.tryAcquireFor(d)); },
        [&](Seconds d) { EXPECT_FALSE(latch.waitFor(d)); },
        [&](Seconds d) { EXPECT_FALSE(thread.joinFor(d)); },
        [&](Seconds d) { EXPECT_FALSE(future.waitFor(d)); },
        [&](Seconds d) { EXPECT_FALSE(scheduler.awaitTermination(d)); },
        [&](Seconds d) { scheduler.schedule([] {}, d).get(); },
        [&](Seconds d) { EXPECT_EQ(codeOf([&] { listener.accept(d); }), std::errc::timed_out); },
        [&](Seconds d) { EXPECT_EQ(codeOf([&] { readSome(pair.far, d); }), std::errc::timed_out); },
        [&](Seconds d) { EXPECT_FALSE(group.waitFor(d)); },
        [&](Seconds d) {
          select(onReceive(channel, [](auto) { ADD_FAILURE(); }), onTimeout(d, [] {}));
        },
        [&](Seconds d) {
          EXPECT_EQ(codeOf([&] { withTimeout(d, endless); }), std::errc::timed_out);
        },
        [&](Seconds d) {
          EXPECT_EQ(codeOf([&] { static_cast<void>(pool.acquire(d)); }), std::errc::timed_out);
        },
        [&](Seconds d) {
          std::array<char, 1> byte{};
          EXPECT_EQ(codeOf([&] { udp.receive(byte, d); }), std::errc::timed_out);
        },
        [&](Seconds d) {
          Scope scope(d);
          scope.fork(endless);
          EXPECT_EQ(codeOf([&] { scope.join(); }), std::errc::timed_out);
        },
        [&](Seconds d) {
          std::unique_lock held(mutex);
          EXPECT_FALSE(condition.waitFor(held, d, [] { return false; }));
        }};
    for (const auto& call : calls) {
      const auto start = Clock::now();
      for (const double past : {0.0, -1.0, -1e300, -HUGE_VAL}) call(Seconds(past));
      EXPECT_THROW(call(Seconds(NAN)), std::invalid_argument);
      for (const double forever : {1e10, 1e300, HUGE_VAL}) {
        auto waiter = async([&] { call(Seconds(forever)); });
        EXPECT_FALSE(waiter.waitFor(24h));
        waiter.cancel();
        EXPECT_THROW(waiter.get(), TaskCancelled);
      }
      EXPECT_EQ(Clock::now() - start, 72h);
    }
    latch.countDown();
    thread.join();
    future.get();
  });
}

TEST(Time, ASleepNeverEndsEarlyOnTheRealClock) {
  auto body = [](int seed) {
    std::minstd_rand random(seed + 1);
    for (int i = 0; i < 20; ++i) {
      const nanoseconds length(random() % 2'000'000);
      const auto end = steady_clock::now() + length;
      i % 2 == 0 ? this_thread::sleepFor(length) : this_thread::sleepUntil(end);
      ASSERT_GE(steady_clock::now(), end);
    }
  };
  body(0);
  inParallel(100, body);
}

TEST(Time, ANewEarliestDeadlineWakesTheDelayScheduler) {
  const auto distant = startVirtual([] { this_thread::sleepFor(1h); });
  awaitParked(distant);
  auto scheduler = newScheduledThreadPool(1);
  for (int i = 0; i < 20; ++i) {
    this_thread::sleepFor(i * 200us);  // It is asleep for some of these, and ticking for others.
    EXPECT_EQ(scheduler.schedule([i] { return i; }, 100us).get(), i);
  }
  distant.cancel();
  distant.join();
}

}  // namespace
}  // namespace weft::test
