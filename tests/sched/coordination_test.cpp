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

struct SlowLock : Mutex {
  void unlock() {
    Mutex::unlock();
    this_thread::sleepFor(1us * (++unlocks % 20));
  }
  std::atomic<int> unlocks = 0;
};

TEST(ConditionVariable, TimesOutAndIsCancelledThoughEachUnlockMeetsANotification) {
  struct NotifyingLock : SlowLock {
    void unlock() {
      SlowLock::unlock();
      changed.notifyOne();
    }
    ConditionVariable changed;
  } lock;
  Latch timedOut(1);
  const auto waiter = startVirtual([&] {
    lock.lock();
    EXPECT_FALSE(lock.changed.waitFor(lock, 1ms, [] { return false; }));
    timedOut.countDown();
    EXPECT_THROW(lock.changed.wait(lock, [] { return false; }), Cancelled);
    EXPECT_FALSE(lock.try_lock());
    lock.Mutex::unlock();
  });
  timedOut.wait();
  waiter.cancel();
  waiter.join();
}

TEST(ConditionVariable, LetsOthersRunThoughItsLockNotifiesAndNeverWaits) {
  inFreshProcess([] {
    configure({.carriers = 1});
    struct Monitor {
      void lock() {}
      void unlock() { changed.notifyAll(); }
      ConditionVariable changed;
    } monitor;
    std::atomic<bool> set = false;
    onVirtual([&] {
      const auto setter = startVirtual([&] { set = true; });
      EXPECT_TRUE(monitor.changed.waitFor(monitor, 1h, [&] { return set.load(); }));
      setter.join();
    });
  });
}

TEST(ConditionVariable, TakesALockWhoseUnlockWaits) {
  SlowLock lock;
  ConditionVariable changed;
  int turn = 0;
  inParallel(2, [&](int self) {
    for (int i = 0; i < rounds(500); ++i) {
      const std::lock_guard held(lock);
      changed.wait(lock, [&] { return turn % 2 == self; });
      ++turn;
      changed.notifyOne();
    }
  });
  EXPECT_EQ(turn, 2 * rounds(500));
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

TEST(WaitGroup, CountsUpAndDownAndCanBeUsedAgain) {
  WaitGroup group;
  for (int round = 0; round < 3; ++round) {
    std::atomic<int> done = 0;
    for (int i = 0; i < 20; ++i) {
      group.add();
      startVirtual([&] {
        ++done;
        group.done();
      });
    }
    group.wait();
    EXPECT_EQ(done, 20);
  }
  EXPECT_THROW(group.done(), std::logic_error);
  group.add(2);
  EXPECT_FALSE(group.waitFor(1ms));
}

TEST(Barrier, KeepsThreadsInStepAndPicksOneEachRound) {
  constexpr int count = rounds(1000);
  Barrier barrier(6);
  std::atomic<int> arrivals = 0;
  std::atomic<int> picked = 0;
  inParallel(6, [&](int index) {
    if (index == 5) return barrier.leave();
    for (int round = 1; round <= count; ++round) {
      ++arrivals;
      if (barrier.arriveAndWait()) ++picked;
      EXPECT_GE(arrivals, 5 * round);
    }
  });
  EXPECT_EQ(picked, count);
  EXPECT_THROW(Barrier(0), std::invalid_argument);
}

TEST(Barrier, ACancelledThreadHasNotArrived) {
  simulated([] {
    Barrier barrier(2);
    EXPECT_THROW(withTimeout(1s, [&] { barrier.arriveAndWait(); }), TimedOut);
    auto waiter = async([&] { return barrier.arriveAndWait(); });
    EXPECT_FALSE(waiter.waitFor(1s));
    barrier.leave();
    EXPECT_TRUE(waiter.get());
  });
}

TEST(RecursiveMutex, BelongsToOneVirtualThreadWhereverItRuns) {
  RecursiveMutex mutex;
  int total = 0;
  inParallel(10, [&](int) {
    for (int i = 0; i < rounds(500); ++i) {
      const std::lock_guard outer(mutex);
      const int before = total;
      EXPECT_TRUE(std::unique_lock(mutex, std::try_to_lock).owns_lock());
      if (i % 8 == 0) {
        EXPECT_FALSE(async([&] { return mutex.try_lock(); }).get());
      }
      const std::lock_guard inner(mutex);
      total = before + 1;
    }
  });
  EXPECT_EQ(total, 10 * rounds(500));
}

TEST(SharedMutex, ReadersOverlapAndNeitherKindStarves) {
  simulated([] {
    SharedMutex mutex;
    const auto start = Clock::now();
    Ints entered(6);
    inParallel(6, [&](int i) {
      const bool writes = i == 2 || i == 5;
      writes ? mutex.lock() : mutex.lock_shared();
      entered[i] = static_cast<int>((Clock::now() - start) / 1s);
      this_thread::sleepFor(1s);
      EXPECT_FALSE(mutex.try_lock_shared());
      writes ? mutex.unlock() : mutex.unlock_shared();
    });
    EXPECT_EQ(entered, (Ints{0, 0, 1, 2, 2, 3}));
    EXPECT_TRUE(mutex.try_lock());
  });
}

TEST(SharedMutex, AReaderNeverSeesHalfAWrite) {
  SharedMutex mutex;
  std::array<int, 2> pair{};
  inParallel(12, [&](int index) {
    for (int i = 0; i < rounds(1000); ++i) {
      if (index % 4 == 0) {
        const std::unique_lock held(mutex);
        ++pair[0];
        this_thread::yield();
        ++pair[1];
      } else {
        const std::shared_lock held(mutex);
        ASSERT_EQ(pair[0], pair[1]);
      }
    }
  });
  EXPECT_EQ(pair[1], 3 * rounds(1000));
}

TEST(CallOnce, OthersParkAndTryAgainAfterAFailure) {
  OnceFlag flag;
  int calls = 0;
  std::atomic<int> failures = 0;
  inParallel(50, [&](int) {
    try {
      callOnce(flag, [&] {
        this_thread::sleepFor(1ms);
        EXPECT_THROW(callOnce(flag, [] {}), std::system_error);
        if (++calls < 3) throw std::out_of_range("");
      });
      EXPECT_EQ(calls, 3);
    } catch (const std::out_of_range&) {
      ++failures;
    }
  });
  EXPECT_EQ(failures, 2);
}

TEST(Mutex, NoWaiterStarvesWhileTheTestClockStandsStill) {
  simulated([] {
    Mutex mutex;
    bool served = false;
    const auto waiter = startVirtual([&] {
      const std::lock_guard own(mutex);
      served = true;
    });
    for (int i = 0; i < 100; ++i) {
      const std::lock_guard held(mutex);
      this_thread::yield();
    }
    EXPECT_TRUE(served);
    waiter.join();
  });
}

}  // namespace
}  // namespace weft::test
