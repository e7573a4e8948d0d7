// What each fiber takes along: errno, exceptions, the rounding mode and Local values.

#include <cerrno>
#include <cfenv>

#include "support/harness.hpp"

namespace weft::test {
namespace {

TEST(FiberState, ErrnoStartsAtZeroAndIsEachThreadsOwn) {
  inParallel(50, [](int index) {
    EXPECT_EQ(errno, 0);
    for (int i = 0; i < rounds(500); ++i) {
      errno = 1000 + index;
      this_thread::yield();
      ASSERT_EQ(errno, 1000 + index);
    }
  });
}

TEST(FiberState, AWaitThatSucceedsLeavesErrnoAlone) {
  auto body = [] {
    errno = EDOM;
    this_thread::sleepFor(100us);
    async([] { errno = ERANGE; }).get();
    blocking([] { errno = ERANGE; });
    auto listener = TcpListener::bind("localhost:0");
    auto client =
        async([&] { return TcpStream::connect("localhost:" + std::to_string(listener.port())); });
    const auto server = listener.accept();
    client.get();
    EXPECT_EQ(errno, EDOM);
  };
  body();
  onVirtual(body);
}

TEST(FiberState, ThreadsLeaveTheirCatchBlocksInAnyOrder) {
  constexpr int count = 20;
  Latch allCaught(count);
  inParallel(count, [&](int index) {
    const std::string own = std::to_string(index);
    EXPECT_EQ(own, messageOf<std::runtime_error>([&] {
                try {
                  throw std::runtime_error(own);
                } catch (...) {
                  allCaught.countDown();
                  allCaught.wait();
                  for (int i = 0; i < index * 7 % count; ++i) this_thread::yield();
                  throw;
                }
              }));
    EXPECT_EQ(std::current_exception(), nullptr);
  });
}

TEST(FiberState, ADestructorWaitsDuringUnwinding) {
  Latch unwinding(1);
  Latch looked(1);
  auto thrower = async([&] {
    const OnDestruction waits([&] {
      unwinding.countDown();
      looked.wait();
      EXPECT_EQ(std::uncaught_exceptions(), 1);
    });
    throw std::runtime_error("own");
  });
  unwinding.wait();
  inParallel(20, [](int) { EXPECT_EQ(std::uncaught_exceptions(), 0); });
  looked.countDown();
  EXPECT_EQ(messageOf<std::runtime_error>([&] { thrower.get(); }), "own");
}

#if defined(__x86_64__)
TEST(FiberState, ARoundingModeDoesNotSpreadToOtherThreads) {
  onVirtual([] {
    std::fesetround(FE_UPWARD);
    inParallel(20, [](int) { EXPECT_EQ(std::fegetround(), FE_TONEAREST); });
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
  });
}
#endif

TEST(Local, EachThreadHasItsOwnValue) {
  const Local<int> local;
  *local = -1;
  inParallel(100, [&](int index) {
    EXPECT_EQ(*local, 0);
    *local = index;
    this_thread::yield();
    EXPECT_EQ(*local, index);
  });
  std::jthread([&] { EXPECT_EQ(*local, 0); }).join();
  EXPECT_EQ(*local, -1);
}

using Cleanup = Local<std::optional<OnDestruction>>;

TEST(Local, ValuesGoNewestFirstWhenTheirThreadEnds) {
  const Cleanup first;
  const Cleanup second;
  const Cleanup late;
  Ints order;
  auto body = [&] {
    first->emplace([&] {
      order.push_back(1);
      late->emplace([&] { order.push_back(3); });
    });
    second->emplace([&] { order.push_back(2); });
  };
  startVirtual(body).join();
  std::jthread(body).join();
  EXPECT_EQ(order, (Ints{2, 1, 3, 2, 1, 3}));
}

TEST(Local, ALongLivedThreadKeepsNoValuesOfDeadLocals) {
  onVirtual([] {
    int destroyed = 0;
    for (int i = 0; i < 100; ++i) {
      auto local = std::make_unique<Cleanup>();
      EXPECT_FALSE((*local)->has_value());
      EXPECT_EQ(destroyed, i);
      (*local)->emplace([&] { ++destroyed; });
      if (i % 2 == 0) startVirtual([&] { local.reset(); }).join();
    }
  });
}

TEST(FiberState, DestructorsOfCapturesAndLocalsMaySleepBeforeJoinReturns) {
  const Cleanup local;
  inParallel(50, [&](int index) {
    int slept = 0;
    auto sleep = [&] {
      const std::string onStack(10, static_cast<char>('a' + index % 26));
      this_thread::sleepFor(200us);
      EXPECT_EQ(onStack, std::string(10, static_cast<char>('a' + index % 26)));
      EXPECT_EQ(this_thread::name(), "owner");
      ++slept;
    };
    const auto thread =
        startVirtual("owner", [&, capture = OnDestruction(sleep)] { local->emplace(sleep); });
    if (index % 2 == 0) thread.cancel();
    thread.join();
    EXPECT_EQ(slept, 2);
  });
}

TEST(InheritedLocal, GoesAlongToEveryKindOfChild) {
  InheritedLocal<std::string> request;
  auto pool = newVirtualThreadPool({.maxRunning = 1});
  auto scheduler = newScheduledThreadPool(8);
  auto read = [&] { return *request; };
  inParallel(8, [&](int index) {
    EXPECT_EQ(request.get(), nullptr);
    EXPECT_THROW(read(), std::logic_error);
    const std::string own = std::to_string(index);
    request.set(own);
    Scope scope;
    Channel<std::string> runs(0);
    const auto periodic = scheduler.scheduleAtFixedRate([&] { runs.send(read()); }, 0s, 1us);
    for (int i = 0; i < 3; ++i) EXPECT_EQ(runs.receive(), own);
    periodic.cancel();
    periodic.wait();
    EXPECT_EQ(async([&] { return async(read).get(); }).get(), own);
    EXPECT_EQ(pool.submit(read).get(), own);
    EXPECT_EQ(scheduler.schedule(read, 0s).get(), own);
    EXPECT_EQ(scope.fork(read).get(), own);
    EXPECT_EQ(async([] {}).then(read).get(), own);
    EXPECT_EQ(blocking(read), own);
    request.reset();
    EXPECT_EQ(blocking([&] { return request.get(); }), nullptr);
  });
}

TEST(InheritedLocal, IsASnapshotThatGoesWithItsLastThread) {
  InheritedLocal<std::shared_ptr<int>> value;
  const auto first = std::make_shared<int>(1);
  value.set(first);
  Latch changed(1);
  const auto child = startVirtual([&] {
    changed.wait();
    EXPECT_EQ(**value, 1);
  });
  value.set(std::make_shared<int>(2));
  startVirtual([&] { value.reset(); }).join();
  EXPECT_EQ(**value, 2);
  changed.countDown();
  child.join();
  EXPECT_EQ(first.use_count(), 1);
}

}  // namespace
}  // namespace weft::test
