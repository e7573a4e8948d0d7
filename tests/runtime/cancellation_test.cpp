#include "support/loopback.hpp"

namespace weft::test {
namespace {

// Runs `body` on a thread that has been cancelled.
void whenCancelled(const std::function<void()>& body) {
  auto thread = async([&] {
    EXPECT_THROW(this_thread::sleepUntil({}), Cancelled);
    body();
  });
  thread.cancel();
  thread.get();
}

TEST(Cancellation, IsNoStdException) {
  EXPECT_FALSE((std::is_base_of_v<std::exception, Cancelled>));
}

TEST(Cancellation, EndsEveryKindOfWaitAndEveryLaterOne) {
  simulated([] {
    Semaphore semaphore(0);
    Latch latch(1);
    Channel<int> full(0);
    Channel<int> empty(0);
    auto pool = newVirtualThreadPool();
    auto listener = TcpListener::bind("127.0.0.1:0");
    Connection pair(listener);
    const auto other = startVirtual([&] { latch.wait(); });
    const std::vector<std::function<void()>> waits{[] { this_thread::sleepFor(1h); },
                                                   [&] { semaphore.acquire(); },
                                                   [&] { latch.wait(); },
                                                   [&] { full.send(1); },
                                                   [&] { empty.receive(); },
                                                   [&] { other.joinFor(1h); },
                                                   [&] { pool.awaitTermination(1h); },
                                                   [&] { listener.accept(); },
                                                   [&] { readSome(pair.near); }};
    for (const auto& wait : waits) {
      auto waiter = async([&] {
        EXPECT_EQ(reasonOf<Cancelled>(wait), CancelReason::requested);
        EXPECT_EQ(reasonOf<Cancelled>(wait), CancelReason::requested);
      });
      TestClock::settle();
      waiter.cancel();
      waiter.get();
    }
    latch.countDown();
    other.join();
  });
}

TEST(Cancellation, ReachesWaitsThatWouldNotPark) {
  whenCancelled([] {
    EXPECT_TRUE(this_thread::cancelled());
    EXPECT_FALSE(this_thread::keepGoing());
    EXPECT_THROW(this_thread::checkpoint(), Cancelled);
    EXPECT_THROW(this_thread::sleepFor(0s), Cancelled);
    EXPECT_THROW(Semaphore(1).acquire(), Cancelled);
    EXPECT_THROW(blocking([] { ADD_FAILURE(); }), Cancelled);
  });
}

TEST(Cancellation, SparesLocksYieldsSendsWithRoomGuardsAndUnwinding) {
  whenCancelled([] {
    Mutex mutex;
    mutex.lock();
    startVirtual([&] { mutex.unlock(); });
    const std::lock_guard held(mutex);
    this_thread::yield();
    EXPECT_TRUE(Channel<int>(1).send(1));
    {
      const Uncancellable guard;
      this_thread::sleepFor(1ms);
      EXPECT_TRUE(this_thread::keepGoing());
    }
    bool slept = false;
    EXPECT_TRUE(reasonOf<Cancelled>([&] {
      const OnDestruction sleeper([&] {
        this_thread::sleepFor(1ms);
        slept = true;
      });
      this_thread::checkpoint();
    }));
    EXPECT_TRUE(slept);
  });
}

TEST(Cancellation, GivesTaskCancelledOrAPartialResult) {
  auto plain = async([] { this_thread::sleepUntil({}); });
  auto partial =
      async([] { return reasonOf<Cancelled>([] { this_thread::sleepUntil({}); }) ? 7 : 0; });
  plain.cancel();
  partial.cancel();
  EXPECT_EQ(reasonOf<TaskCancelled>([&] { plain.get(); }), CancelReason::requested);
  EXPECT_EQ(partial.get(), 7);
}

TEST(Cancellation, StopsTheStopToken) {
  Channel<std::stop_token> tokens(1);
  Latch gate(1);
  const auto thread = startVirtual([&] {
    tokens.send(this_thread::stopToken());
    gate.wait();
  });
  bool called = false;
  const std::stop_callback callback(*tokens.receive(), [&] { called = true; });
  EXPECT_FALSE(called);
  thread.cancel();
  EXPECT_TRUE(called);
  thread.join();
  whenCancelled([] { EXPECT_TRUE(this_thread::stopToken().stop_requested()); });
}

// Takes a while to end even when it is cancelled.
auto slowToEnd(bool& ended) {
  return [&ended] {
    const OnDestruction cleanup([&] {
      this_thread::sleepFor(1s);
      ended = true;
    });
    this_thread::sleepUntil({});
  };
}

TEST(Cancellation, JoinAndGetPassItOnAndWaitBeforeTheyThrow) {
  simulated([] {
    auto pool = newVirtualThreadPool();
    const std::vector<std::function<void(bool&)>> calls{
        [](bool& ended) { startVirtual(slowToEnd(ended)).join(); },
        [&](bool& ended) { pool.submit(slowToEnd(ended)).get(); }};
    for (const auto& call : calls) {
      auto caller = async([&] {
        bool ended = false;
        EXPECT_THROW(call(ended), Cancelled);
        return ended;
      });
      TestClock::settle();
      caller.cancel();
      EXPECT_TRUE(caller.get());
    }
  });
}

TEST(Cancellation, WaitOnlyObserves) {
  auto task = async([] { this_thread::sleepUntil({}); });
  whenCancelled([&] { EXPECT_THROW(task.wait(), Cancelled); });
  EXPECT_FALSE(task.waitFor(1ms));
  task.cancel();
  task.wait();
}

TEST(Cancellation, BlockingWaitsForACallThatHasStartedAndReportsItsFailure) {
  ErrorLog log;
  Latch started(1);
  Latch mayEnd(1);
  const auto failLate = [&] {
    started.countDown();
    mayEnd.wait();
    throw std::runtime_error("late");
  };
  const auto caller = startVirtual("caller", [&] { EXPECT_THROW(blocking(failLate), Cancelled); });
  started.wait();
  awaitParked(caller);
  caller.cancel();
  EXPECT_FALSE(caller.joinFor(5ms));
  mayEnd.countDown();
  caller.join();
  EXPECT_EQ(log.entries(), Strings{"caller: late"});
}

TEST(Cancellation, AStopCallbackRunsWholeBeforeItsOwnerWakes) {
  onVirtual([] {
    for (int i = 0; i < rounds(500); ++i) {
      bool finished = false;
      const auto owner = startVirtual([&] {
        const OnDestruction check([&] { EXPECT_TRUE(finished); });
        const std::stop_callback callback(this_thread::stopToken(), [&] {
          i % 50 == 0 ? this_thread::sleepFor(100us) : this_thread::yield();
          finished = true;
        });
        this_thread::sleepUntil({});
      });
      awaitParked(owner);
      owner.cancel();
      owner.join();
    }
  });
}

}  // namespace
}  // namespace weft::test
