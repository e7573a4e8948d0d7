#include <array>
#include <numeric>
#include <random>

#include "support/harness.hpp"

namespace weft::test {
namespace {

// Numbers its resources, and counts those that are alive.
class Pools : public testing::Test {
 protected:
  struct Resource {
    Resource(Pools& owner) : pools(owner), number(++owner.made) { ++pools.alive; }
    ~Resource() { --pools.alive; }
    Resource(const Resource&) = delete;

    Pools& pools;
    int number;
    bool sound = true;
  };

  ResourcePool<Resource> poolOf(ResourcePoolOptions options) {
    return {options, [this] { return beforeMaking(), Resource(*this); },
            [](Resource& resource) { return resource.sound; }};
  }

  std::function<void()> beforeMaking = [] {};
  std::atomic<int> made = 0;
  std::atomic<int> alive = 0;
};

TEST_F(Pools, MakeOnlyWhatIsNeededAndReuseIt) {
  Lease<Resource> outliving;
  {
    auto pool = poolOf({.size = 3});
    EXPECT_EQ(pool.acquire()->number, 1);
    outliving = pool.acquire();
    EXPECT_EQ(outliving->number, 1);
    EXPECT_EQ(pool.acquire()->number, 2);
    EXPECT_EQ(pool.stats(), (ResourcePoolStats{.idle = 1, .leased = 1}));
  }
  EXPECT_EQ(alive, 1);
  outliving.release();
  EXPECT_EQ(alive, 0);
  EXPECT_THROW(poolOf({.size = 0}), std::invalid_argument);
}

TEST_F(Pools, ServeInOrderAndLetNobodyOvertake) {
  simulated([&] {
    auto pool = poolOf({.size = 1});
    Ints order;
    auto held = pool.acquire();
    Scope waiters;
    for (int i = 0; i < 5; ++i) {
      waiters.fork([&, i] {
        const auto lease = pool.acquire();
        order.push_back(i);
      });
      TestClock::settle();
    }
    held.release();
    held = pool.acquire();
    order.push_back(5);
    waiters.join();
    EXPECT_EQ(order, (Ints{0, 1, 2, 3, 4, 5}));
  });
}

TEST_F(Pools, TimeOutRejectAndCancelWithoutLosingAPlace) {
  simulated([&] {
    auto pool = poolOf({.size = 1, .maxWaiting = 1});
    auto held = pool.acquire();
    const auto start = Clock::now();
    EXPECT_THROW(static_cast<void>(pool.acquire(3s)), TimedOut);
    EXPECT_EQ(Clock::now() - start, 3s);
    auto waiter = async([&] { return pool.acquire()->number; });
    TestClock::settle();
    EXPECT_EQ(reasonOf<Rejected>([&] { static_cast<void>(pool.acquire()); }),
              RejectReason::overloaded);
    std::error_code error;
    EXPECT_FALSE(pool.acquire({}, error));
    EXPECT_EQ(error, std::errc::resource_unavailable_try_again);
    waiter.cancel();
    EXPECT_THROW(waiter.get(), TaskCancelled);
    held.release();
    EXPECT_EQ(pool.stats(), (ResourcePoolStats{.idle = 1}));
  });
}

TEST_F(Pools, DropWhatIsBrokenOrWasInUseWhenSomethingThrew) {
  auto pool = poolOf({.size = 1});
  pool.acquire().discard();
  pool.acquire()->sound = false;
  EXPECT_EQ(pool.acquire()->number, 3);
  auto fail = [](const Lease<Resource>& lease) { throw lease->number; };
  EXPECT_THROW(fail(pool.acquire()), int);
  EXPECT_EQ(pool.acquire()->number, 4);
  EXPECT_EQ(alive, 1);
}

TEST_F(Pools, AMakerThatFailsOrOverrunsTellsItsCallerAndGivesItsSlotBack) {
  simulated([&] {
    auto pool = poolOf({.size = 1, .makeTimeout = 5s});
    beforeMaking = [] { throw std::runtime_error("down"); };
    EXPECT_EQ(messageOf<std::runtime_error>([&] { static_cast<void>(pool.acquire()); }), "down");
    beforeMaking = [] { this_thread::sleepFor(1h); };
    const auto start = Clock::now();
    EXPECT_THROW(static_cast<void>(pool.acquire()), TimedOut);
    EXPECT_EQ(Clock::now() - start, 5s);
    beforeMaking = [] {};
    EXPECT_EQ(pool.acquire()->number, 1);
  });
}

TEST_F(Pools, FillAlthoughMakingTakesLongerThanAnyCallerWaits) {
  simulated([&] {
    auto pool = poolOf({.size = 3});
    beforeMaking = [] { this_thread::sleepFor(1s); };
    EXPECT_THROW(static_cast<void>(pool.acquire(100ms)), TimedOut);
    EXPECT_THROW(withTimeout(100ms, [&] { static_cast<void>(pool.acquire()); }), TimedOut);
    auto cancelled = async([&] { static_cast<void>(pool.acquire()); });
    TestClock::settle();
    cancelled.cancel();
    EXPECT_THROW(cancelled.get(), TaskCancelled);
    TestClock::advance(1s);
    EXPECT_EQ(pool.stats(), (ResourcePoolStats{.idle = 3}));
  });
}

TEST_F(Pools, MakeFreeOfTheCallersQuotaAndValues) {
  static InheritedLocal<int> request;
  Latch overQuota(1);
  beforeMaking = [&] {
    overQuota.wait();
    this_thread::checkpoint();
    EXPECT_FALSE(request.get());
  };
  auto pool = poolOf({.size = 1});
  auto tenant = newVirtualThreadPool({.weight = 1, .cpuQuota = 20ms});
  auto caller = tenant.submit([&] {
    {
      const Uncancellable beginsTheMaking;
      request.set(1);
      std::error_code timedOut;
      EXPECT_FALSE(pool.acquire(0s, timedOut));
    }
    while (this_thread::keepGoing()) {
    }
  });
  caller.get();
  overQuota.countDown();
  EXPECT_EQ(pool.acquire()->number, 1);
}

TEST_F(Pools, AMakingThatHangsHoldsUpNobodyElseAndItsFailureIsReported) {
  ErrorLog errors;
  simulated([&] {
    auto pool = poolOf({.size = 2});
    bool hangs = true;
    beforeMaking = [&] { this_thread::sleepFor(std::exchange(hangs, false) ? 1h : 0h); };
    const auto start = Clock::now();
    EXPECT_THROW(static_cast<void>(pool.acquire(1s)), TimedOut);
    const auto held = pool.acquire(1s);
    EXPECT_EQ(pool.acquire()->number, 2) << "it gets a try of its own when the first has timed out";
    EXPECT_EQ(Clock::now() - start, 30s);
  });
  EXPECT_EQ(errors.entries(), Strings{"resource-pool: weft: the time was up"});
}

TEST_F(Pools, ACallerThatAMakingCanServeIsNotRejected) {
  simulated([&] {
    auto pool = poolOf({.size = 1, .maxWaiting = 0});
    beforeMaking = [] { this_thread::sleepFor(2s); };
    EXPECT_THROW(static_cast<void>(pool.acquire(1s)), TimedOut);
    const auto held = pool.acquire();
    EXPECT_THROW(static_cast<void>(pool.acquire()), Rejected);
  });
}

TEST(APoolThatIsDestroyingAResource, RejectsNoCallerWhoNeedsOnlyItsSlot) {
  simulated([] {
    struct SlowToClose {
      ~SlowToClose() { this_thread::sleepFor(2s); }
    };
    ResourcePool<SlowToClose> pool({.size = 1, .maxWaiting = 0, .maxLifetime = 1min},
                                   [] { return SlowToClose(); });
    pool.acquire().release();
    TestClock::advance(61s);
    auto lease = pool.acquire();
    const auto discarding = async([&] { lease.discard(); });
    TestClock::advance(1s);
    const auto next = pool.acquire();
    EXPECT_THROW(static_cast<void>(pool.acquire()), Rejected);
    discarding.wait();
  });
}

TEST_F(Pools, FailThoseWhoWaitOnRequestAndGoOn) {
  const auto down = std::make_exception_ptr(std::range_error("down"));
  simulated([&] {
    auto pool = poolOf({.size = 1});
    beforeMaking = [] { this_thread::sleepFor(2s); };
    auto withMaker = async([&] { pool.acquire().release(); });
    auto withoutMaker = async([&] { pool.acquire().release(); });
    TestClock::advance(1s);
    pool.failWaiting(down);
    EXPECT_THROW(withMaker.get(), std::range_error);
    EXPECT_THROW(withoutMaker.get(), std::range_error);
    EXPECT_EQ(pool.acquire()->number, 1);
    EXPECT_THROW(pool.failWaiting(nullptr), std::invalid_argument);
  });
}

TEST_F(Pools, CancelTheirMakersAndWaitForThemWhenDestroyed) {
  simulated([&] {
    const auto start = Clock::now();
    beforeMaking = [] {
      EXPECT_THROW(this_thread::sleepFor(1h), Cancelled);
      const Uncancellable finishes;
      this_thread::sleepFor(2s);
    };
    EXPECT_THROW(static_cast<void>(poolOf({.size = 1}).acquire(1s)), TimedOut);
    EXPECT_EQ(Clock::now() - start, 3s);
    EXPECT_EQ(made, 1);
    EXPECT_EQ(alive, 0);
  });
}

TEST(APoolThatIsDestroyed, LeavesNoCallerWaiting) {
  simulated([] {
    std::optional<ResourcePool<int>> pool(std::in_place, ResourcePoolOptions{.size = 1},
                                          [] { return 0; });
    const auto held = pool->acquire();
    auto waiter = async([&] { EXPECT_THROW(static_cast<void>(pool->acquire()), TaskCancelled); });
    TestClock::settle();
    pool.reset();
    waiter.get();
  });
}

TEST_F(Pools, NameTheOptionThatIsWrong) {
  auto complaint = [&](ResourcePoolOptions options) {
    return messageOf<std::invalid_argument>([&] { poolOf(options); });
  };
  EXPECT_TRUE(contains(complaint({.size = 1, .minIdle = 2}), "minIdle"));
  EXPECT_TRUE(contains(complaint({.size = 1, .idleTimeout = 0s}), "idleTimeout"));
  EXPECT_TRUE(contains(complaint({.size = 1, .maxLifetime = -1s}), "maxLifetime"));
  EXPECT_TRUE(contains(complaint({.size = 1, .makeTimeout = 0s}), "makeTimeout"));
}

TEST_F(Pools, KeepAMinimumIdleWithinTheirSize) {
  simulated([&] {
    auto pool = poolOf({.size = 3, .minIdle = 2});
    TestClock::settle();
    EXPECT_EQ(alive, 2);
    auto first = pool.acquire();
    const auto second = pool.acquire();
    TestClock::settle();
    EXPECT_EQ(pool.stats(), (ResourcePoolStats{.idle = 1, .leased = 2}));
    first.discard();
    TestClock::settle();
    EXPECT_EQ(pool.stats(), (ResourcePoolStats{.idle = 2, .leased = 1}));
    EXPECT_EQ(made, 4);
  });
}

TEST_F(Pools, BackOffWhileTheirMinimumCannotBeMade) {
  ErrorLog errors;
  simulated([&] {
    const auto start = Clock::now();
    Ints tries;
    beforeMaking = [&] {
      tries.push_back(static_cast<int>((Clock::now() - start) / 1ms));
      if (Clock::now() - start < 10s) throw std::runtime_error("down");
    };
    const auto pool = poolOf({.size = 2, .minIdle = 2});
    TestClock::advance(1h);
    EXPECT_EQ(tries, (Ints{0, 0, 100, 300, 700, 1500, 3100, 6300, 11300, 11300}));
    EXPECT_EQ(alive, 2);
  });
  EXPECT_EQ(errors.entries(), Strings(8, "resource-pool: down"));
}

TEST_F(Pools, DestroyWhatIdlesTooLongDownToTheMinimumAndThenSleep) {
  simulated([&] {
    auto pool = poolOf({.size = 3, .minIdle = 1, .idleTimeout = 60s});
    std::array leases{pool.acquire(), pool.acquire(), pool.acquire()};
    for (auto& lease : leases) {
      lease.release();
      TestClock::advance(10s);
    }
    for (const int left : {3, 3, 2, 1, 1}) {
      TestClock::advance(10s);
      EXPECT_EQ(alive, left);
    }
    const auto expiries = [] {
      const auto counts = runtimeStats().timerLateness.counts;
      return std::accumulate(counts.begin(), counts.end(), std::uint64_t{0});
    };
    const auto before = expiries();
    TestClock::advance(24h);
    EXPECT_EQ(expiries() - before, 1U) << "only this thread's own sleep";
    EXPECT_EQ(alive, 1);
    EXPECT_EQ(made, 3);
  });
}

TEST_F(Pools, ReplaceWhatIsTooOldButNeverUnderItsUser) {
  simulated([&] {
    auto pool = poolOf({.size = 1, .minIdle = 1, .maxLifetime = 60s});
    TestClock::advance(59s);
    EXPECT_EQ(pool.acquire()->number, 1);
    TestClock::advance(1s);
    EXPECT_EQ(made, 2);
    auto held = pool.acquire();
    TestClock::advance(1h);
    EXPECT_EQ(made, 2);
    held.release();
    EXPECT_EQ(pool.acquire()->number, 3);
    TestClock::stall(60s);  // The pool's own thread has had no turn.
    EXPECT_EQ(pool.acquire()->number, 4);
    EXPECT_EQ(alive, 1);
  });
}

TEST_F(Pools, ClearWhatIsIdleLeasedOrBeingMade) {
  simulated([&] {
    auto pool = poolOf({.size = 3});
    auto held = pool.acquire();
    EXPECT_EQ(pool.acquire()->number, 2);
    pool.clear();
    EXPECT_EQ(alive, 1);
    held.release();
    EXPECT_EQ(alive, 0);
    beforeMaking = [] { this_thread::sleepFor(2s); };
    auto waiter = async([&] { return pool.acquire()->number; });
    TestClock::advance(1s);
    pool.clear();
    EXPECT_EQ(waiter.get(), 4);
    EXPECT_EQ(pool.stats(), (ResourcePoolStats{.idle = 1}));
  });
}

TEST(APoolOfConnections, ReplacesOneThatTheServerHasClosed) {
  auto listener = TcpListener::bind("127.0.0.1:0");
  ResourcePool<TcpStream> pool(
      {.size = 1}, [&] { return TcpStream::connect(listener.localAddress().toString()); },
      &Stream::isReusable);
  {
    const auto first = pool.acquire();
    listener.accept().close();
    waitReadable(first->nativeHandle());
  }
  const auto second = pool.acquire();
  listener.accept().writeAll("x");
  std::string answer(1, '-');
  EXPECT_EQ(second->read(answer), 1U);
}

TEST(APoolWithNoTimeLeft, StillHandsOutWhatIsIdleAndSound) {
  simulated([] {
    int made = 0;
    ResourcePool<int> pool(
        {.size = 1}, [&] { return ++made; }, [](int) { return this_thread::checkpoint(), true; });
    EXPECT_EQ(*pool.acquire(), 1);
    EXPECT_EQ(*pool.acquire(0s), 1);
  });
}

TEST_F(Pools, StayWithinTheirSizeUnderRaces) {
  auto pool = poolOf({.size = 4, .minIdle = 1, .idleTimeout = 100us, .maxLifetime = 50ms});
  inParallel(32, [&](int index) {
    std::minstd_rand random(index + 1);
    for (int round = 0; round < rounds(2000); ++round) {
      std::error_code timedOut;
      auto lease = pool.acquire(random() % 50 * 1us, timedOut);
      ASSERT_LE(alive, 4);
      if (!lease) continue;
      ASSERT_TRUE(std::exchange(lease->sound, false));
      this_thread::yield();
      lease->sound = random() % 10 != 0;
      if (random() % 10 == 0) lease.discard();
      if (random() % 100 == 0) pool.clear();
    }
  });
  awaitState([&] { return pool.stats() == ResourcePoolStats{.idle = 1}; });
}

}  // namespace
}  // namespace weft::test
