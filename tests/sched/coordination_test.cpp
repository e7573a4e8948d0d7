#include "support/harness.hpp"

namespace weft::test {
namespace {

TEST(Mutex, ExcludesVirtualAndOrdinaryThreadsAcrossWaits) {
  Mutex mutex;
  int total = 0;
  auto add = [&](int) {
    for (int i = 0; i < rounds(1000); ++i) {
      const std::lock_guard held(mutex);
      const int before = total;
      if (i % 16 == 0) this_thread::yield();
      total = before + 1;
    }
  };
  {
    const std::jthread ordinary(add, 0);
    inParallel(20, add);
  }
  EXPECT_EQ(total, 21 * rounds(1000));
}

TEST(Mutex, TryLockFailsWhileItIsHeld) {
  Mutex mutex;
  std::unique_lock held(mutex);
  EXPECT_FALSE(async([&] { return mutex.try_lock(); }).get());
  held.unlock();
  EXPECT_TRUE(held.try_lock());
}

TEST(Mutex, AHolderThatRelocksAtOnceCannotStarveAWaiter) {
  simulated([] {
    Mutex mutex;
    bool served = false;
    std::unique_lock held(mutex);
    const auto waiter = startVirtual([&] {
      const std::lock_guard own(mutex);
      served = true;
    });
    for (int i = 0; i < 5; ++i) {
      this_thread::sleepFor(1ms);
      held.unlock();
      held.lock();
    }
    EXPECT_TRUE(served);
    held.unlock();
    waiter.join();
  });
}

TEST(ConditionVariable, PassesTurnsRoundARing) {
  Mutex mutex;
  ConditionVariable changed;
  int turn = 0;
  inParallel(5, [&](int self) {
    for (int i = 0; i < rounds(1000); ++i) {
      std::unique_lock held(mutex);
      changed.wait(held, [&] { return turn % 5 == self; });
      ++turn;
      changed.notifyAll();
    }
  });
  EXPECT_EQ(turn, 5 * rounds(1000));
}

TEST(ConditionVariable, HoldsTheLockAgainAfterATimeoutOrACancellation) {
  simulated([] {
    Mutex mutex;
    ConditionVariable never;
    const auto start = Clock::now();
    auto waiter = async([&] {
      std::unique_lock held(mutex);
      EXPECT_FALSE(never.waitFor(held, 3s, [] { return false; }));
      EXPECT_EQ(Clock::now() - start, 3s);
      EXPECT_FALSE(mutex.try_lock());
      EXPECT_THROW(never.wait(held, [] { return false; }), Cancelled);
      EXPECT_FALSE(mutex.try_lock());
    });
    TestClock::advance(1min);
    waiter.cancel();
    waiter.get();
  });
}

TEST(Semaphore, ServesWaitersInOrderAndLetsNobodyOvertake) {
  simulated([] {
    Semaphore permits(0);
    Ints order;
    for (int i = 0; i < 4; ++i) {
      startVirtual([&, i] {
        permits.acquire();
        order.push_back(i);
      });
    }
    TestClock::settle();
    for (int i = 0; i < 4; ++i) {
      permits.release();
      EXPECT_FALSE(permits.tryAcquireFor(0s));
    }
    TestClock::settle();
    EXPECT_EQ(order, (Ints{0, 1, 2, 3}));
  });
}

TEST(Latch, OpensAtZeroAndStaysOpen) {
  Latch latch(2);
  latch.countDown();
  EXPECT_FALSE(latch.waitFor(1ms));
  latch.countDown();
  latch.countDown();
  EXPECT_TRUE(latch.waitFor(0s));
  EXPECT_TRUE(Latch(0).waitFor(0s));
}

TEST(Coordination, NegativeCountsAreRefused) {
  EXPECT_THROW(Latch(-1), std::invalid_argument);
  EXPECT_THROW(Semaphore(-1), std::invalid_argument);
}

}  // namespace
}  // namespace weft::test
