#include <gtest/gtest.h>

#include <cmath>
#include <vector>
#include <weft/weft.hpp>

namespace {

using namespace std::chrono_literals;
using weft::Clock;
using weft::RateLimiter;
using weft::TestClock;

int takeAllTokens(RateLimiter& limiter) {
  int taken = 0;
  while (limiter.tryAcquire()) ++taken;
  return taken;
}

TEST(RateLimiter, StartsFullAndSavesUpNoMoreThanItsBurst) {
  TestClock::run([] {
    RateLimiter limiter(3, 7);
    EXPECT_EQ(takeAllTokens(limiter), 7);
    TestClock::advance(1s);
    EXPECT_EQ(takeAllTokens(limiter), 3);
    TestClock::advance(1h);
    EXPECT_EQ(takeAllTokens(limiter), 7);
  });
}

TEST(RateLimiter, ServesCallersInOrderAtItsRate) {
  TestClock::run([] {
    RateLimiter limiter(0.5, 1);
    const auto began = Clock::now();
    std::vector<weft::Future<Clock::duration>> callers;
    for (int i = 0; i < 5; ++i) {
      callers.push_back(weft::async([&] { return limiter.acquire(), Clock::now() - began; }));
      TestClock::settle();
    }
    for (int i = 0; i < 5; ++i) EXPECT_EQ(callers[i].get(), i * 2s);
  });
}

TEST(RateLimiter, CallersThatGiveUpTakeNothingAndDelayNobody) {
  TestClock::run([] {
    RateLimiter limiter(1, 1);
    limiter.acquire(0s);
    const auto began = Clock::now();
    auto cancelled = weft::async([&] { limiter.acquire(); });
    auto impatient = weft::async([&] { limiter.acquire(500ms); });
    auto patient = weft::async([&] { return limiter.acquire(1s), Clock::now() - began; });
    TestClock::advance(100ms);
    cancelled.cancel();
    EXPECT_THROW(cancelled.get(), weft::TaskCancelled);
    EXPECT_THROW(impatient.get(), weft::TimedOut);
    EXPECT_EQ(patient.get(), 1s);
  });
}

TEST(RateLimiter, ALateWaiterKeepsItsTokenFromNewcomers) {
  TestClock::run([] {
    RateLimiter limiter(1, 1);
    limiter.acquire();
    weft::Scope callers;
    for (int i = 0; i < 3; ++i) callers.fork([&] { limiter.acquire(); });
    TestClock::settle();
    TestClock::stall(3s);
    EXPECT_FALSE(limiter.tryAcquire());
    const auto resumed = Clock::now();
    callers.join();
    EXPECT_EQ(Clock::now(), resumed);
  });
}

TEST(RateLimiter, NeverExceedsItsRateInRealTime) {
  const auto began = Clock::now();
  RateLimiter limiter(100'000, 10);
  weft::Scope callers;
  auto take = [&] {
    for (int i = 0; i < 100; ++i) limiter.acquire();
  };
  for (int i = 0; i < 9; ++i) callers.fork(take);
  take();
  callers.join();
  EXPECT_GE(Clock::now() - began, 9899us);
}

TEST(RateLimiter, RefusesABadRateOrBurst) {
  for (const double rate : {0.0, -1.0, std::nan(""), HUGE_VAL})
    EXPECT_THROW(RateLimiter(rate, 1), std::invalid_argument) << rate;
  EXPECT_THROW(RateLimiter(1, 0), std::invalid_argument);
}

}  // namespace
