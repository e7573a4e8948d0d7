#include <poll.h>
#include <unistd.h>

#include "support/harness.hpp"

namespace weft::test {
namespace {

bool readable(const CompletionQueue& queue, int timeout = 0) {
  pollfd entry{queue.descriptor(), POLLIN, 0};
  return poll(&entry, 1, timeout) == 1;
}

TEST(CompletionQueue, WakesItsLoopOnceForManyResults) {
  CompletionQueue queue(100);
  Ints order;
  EXPECT_FALSE(readable(queue));
  for (int i = 0; i < 5; ++i) queue.post([&, i] { order.push_back(i); });
  std::uint64_t rings = 0;
  EXPECT_EQ(read(queue.descriptor(), &rings, sizeof rings), 8);
  EXPECT_EQ(rings, 1U);
  EXPECT_EQ(queue.drain({.count = 2, .time = 1h}), 2U);
  EXPECT_TRUE(readable(queue));
  EXPECT_EQ(queue.drain({.time = 0s}), 1U);
  EXPECT_EQ(queue.drain({.time = 1h}), 2U);
  EXPECT_FALSE(readable(queue));
  EXPECT_EQ(order, (Ints{0, 1, 2, 3, 4}));
}

TEST(CompletionQueue, DeliversResultsAndFailuresOnTheLoopsThread) {
  ErrorLog log;
  auto pool = newVirtualThreadPool();
  CompletionQueue queue(2);
  int result = 0;
  queue.submit(
      pool, [] { return std::make_unique<int>(7); },
      [&](auto future) {
        EXPECT_FALSE(this_thread::isVirtual());
        result = *future.get();
      });
  queue.submit(
      pool, {.priority = Priority::high}, [] { throw std::runtime_error("bad"); },
      [](auto future) { future.get(); });
  for (std::size_t calls = 0; calls < 2 && readable(queue, -1);) calls += queue.drain();
  EXPECT_EQ(result, 7);
  EXPECT_EQ(log.entries(), Strings{"a completion queue's callback: bad"});
}

TEST(CompletionQueue, HoldsProducersBackWhileItsLoopIsBehind) {
  auto pool = newVirtualThreadPool();
  CompletionQueue queue(1);
  queue.post([] {});
  EXPECT_THROW(queue.submit(
                   pool, [] { ADD_FAILURE(); }, [](auto) {}),
               Rejected);
  EXPECT_FALSE(queue.post([] {}, 1ms));
  const auto producer = startVirtual([&] { EXPECT_TRUE(queue.post([] {})); });
  awaitParked(producer);
  queue.drain({.count = 1});
  producer.join();
  queue.drain();
  pool.shutdown();
  EXPECT_THROW(queue.submit(
                   pool, [] {}, [](auto) {}),
               Rejected);
  EXPECT_TRUE(queue.post([] {}, 0s)) << "the room came back";
}

TEST(CompletionQueue, LosesNoWakeUp) {
  CompletionQueue queue(8);
  const int each = rounds(5000);
  int delivered = 0;
  auto pool = newVirtualThreadPool();
  for (int i = 0; i < 4; ++i) {
    pool.submit([&] {
      for (int round = 0; round < each; ++round) queue.post([&] { ++delivered; });
    });
  }
  while (delivered < 4 * each && readable(queue, -1)) queue.drain({.count = 3});
  EXPECT_EQ(delivered, 4 * each);
}

TEST(CompletionQueue, MayBeDestroyedByItsOwnTask) {
  for (const bool starts : {true, false}) {
    Latch gate(1);
    auto pool = newVirtualThreadPool({.maxRunning = 1});
    pool.submit([&] { gate.wait(); });
    auto queue = std::make_shared<CompletionQueue>(1);
    const std::weak_ptr<CompletionQueue> watch = queue;
    queue->submit(
        pool, [queue] {}, [](auto) { ADD_FAILURE(); });
    queue.reset();
    starts ? gate.countDown() : pool.shutdownNow();
    pool.stop({});
    EXPECT_TRUE(watch.expired());
  }
}

TEST(CompletionQueue, ItsDestructorEndsWhatIsAtWorkAndCallsNothing) {
  auto pool = newVirtualThreadPool();
  std::optional<CompletionQueue> queue(std::in_place, 2);
  queue->submit(
      pool, [] { this_thread::sleepFor(1h); }, [](auto) { ADD_FAILURE(); });
  queue->post([] { ADD_FAILURE(); });
  const auto producer = startVirtual([own = &*queue] { EXPECT_FALSE(own->post([] {})); });
  awaitParked(producer);
  queue.reset();
  producer.join();
  EXPECT_EQ(pool.stats().cancelled, 1U);
}

}  // namespace
}  // namespace weft::test
