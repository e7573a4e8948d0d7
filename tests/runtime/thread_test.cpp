#include <set>

#include "support/loopback.hpp"

namespace weft::test {
namespace {

TEST(VirtualThread, KnowsItsNameIdAndState) {
  Latch gate(1);
  std::uint64_t id = 0;
  const auto thread = startVirtual("worker", [&] {
    EXPECT_TRUE(this_thread::isVirtual());
    EXPECT_EQ(this_thread::name(), "worker");
    id = this_thread::id();
    gate.wait();
  });
  awaitParked(thread);
  EXPECT_FALSE(thread.joinFor(0s));
  gate.countDown();
  inParallel(5, [&](int) { thread.join(); });
  EXPECT_TRUE(thread.joinFor(0s));
  EXPECT_EQ(thread.state(), ThreadState::finished);
  EXPECT_EQ(thread.name(), "worker");
  EXPECT_EQ(thread.id(), id);
  EXPECT_FALSE(this_thread::isVirtual());
  EXPECT_EQ(this_thread::name(), "");
}

TEST(VirtualThread, IdsAreUniqueAndNotZero) {
  std::vector<std::uint64_t> ids(rounds(5000) + 1);
  inParallel(rounds(5000), [&](int i) { ids[i] = async(this_thread::id).get(); });
  EXPECT_EQ(std::set(ids.begin(), ids.end()).size(), ids.size());
}

TEST(VirtualThread, JoiningItselfThrows) {
  Channel<VirtualThread> self(1);
  const auto thread = startVirtual([&] {
    EXPECT_EQ(codeOf([&] { self.receive()->join(); }), std::errc::resource_deadlock_would_occur);
  });
  self.send(thread);
  thread.join();
}

TEST(VirtualThread, AnEmptyHandleSaysSo) {
  VirtualThread().cancel();
  EXPECT_THROW(VirtualThread().join(), std::logic_error);
  EXPECT_THROW(Future<int>().get(), std::logic_error);
}

TEST(VirtualThread, GetsTheStackItAskedFor) {
  auto deep = async({.stackSize = 8 << 20}, [] {
    std::array<volatile char, 4 << 20> frame{};
    return frame.front() + frame.back();
  });
  EXPECT_EQ(deep.get(), 0);
  EXPECT_TRUE(
      contains(messageOf<std::invalid_argument>([] { startVirtual({.stackSize = 100}, [] {}); }),
               "stackSize is 100"));
}

int fortyTwo() { return 42; }

TEST(Future, TakesAnyKindOfCallableAndResult) {
  EXPECT_EQ(async(fortyTwo).get(), 42);
  EXPECT_EQ(*async([owned = std::make_unique<int>(7)]() mutable { return std::move(owned); }).get(),
            7);
  int target = 0;
  EXPECT_EQ(&async([&]() -> int& { return target; }).get(), &target);

  struct alignas(256) Aligned {
    std::uintptr_t operator()() const { return reinterpret_cast<std::uintptr_t>(this) % 256; }
  };
  const Aligned aligned;
  EXPECT_EQ(async(aligned).get(), 0U);
}

TEST(Future, RethrowsOnceAndThenRefuses) {
  auto future = async([] { throw std::out_of_range("own"); });
  EXPECT_EQ(messageOf<std::out_of_range>([&] { future.get(); }), "own");
  EXPECT_TRUE(future.ready());
  EXPECT_TRUE(contains(messageOf<std::logic_error>([&] { future.get(); }), "twice"));
}

TEST(Future, DroppingItNeitherBlocksNorCancels) {
  simulated([] {
    bool finished = false;
    async([&] {
      this_thread::sleepFor(1h);
      finished = true;
    });
    EXPECT_FALSE(finished);
    TestClock::advance(1h);
    EXPECT_TRUE(finished);
  });
}

TEST(Future, AHandleKeepsNeitherCapturesNorAnUnwantedResult) {
  auto shared = std::make_shared<int>();
  const auto thread = startVirtual([shared] { return shared; });
  thread.join();
  EXPECT_EQ(shared.use_count(), 1);
}

TEST(ErrorHandler, GetsWhatEscapesAThreadBeforeJoinReturns) {
  ErrorLog log;
  startVirtual("a", [] { throw std::runtime_error("boom"); }).join();
  startVirtual("b", [] { throw Cancelled(CancelReason::requested); }).join();
  EXPECT_EQ(log.entries(), (Strings{"a: boom", "b: (no std::exception)"}));
}

TEST(ErrorHandler, GetsAFailureThatIsDroppedUnreadExactlyOnce) {
  ErrorLog log;
  simulated([] {
    auto fail = [] { throw std::runtime_error("boom"); };
    async("before", fail);
    async("after", fail).wait();
    EXPECT_THROW(async("read", fail).get(), std::runtime_error);
    async("cancelled", [] { this_thread::sleepFor(1h); }).cancel();
    TestClock::settle();
  });
  EXPECT_EQ(log.entries(), (Strings{"before: boom", "after: boom"}));
}

TEST(ErrorHandler, ByDefaultPrintsAndTheProcessGoesOn) {
  expectExit(0, "virtual thread \"worker\" failed: boom\n.*handler for \"other\" failed: worse",
             [] {
               setErrorHandler(nullptr);
               startVirtual("worker", [] { throw std::runtime_error("boom"); }).join();
               setErrorHandler([](auto, auto) { throw std::runtime_error("worse"); });
               startVirtual("other", [] { throw std::runtime_error("boom"); }).join();
             });
}

TEST(Blocking, RunsOnAnOrdinaryThreadAndReturnsOrRethrows) {
  onVirtual([] {
    EXPECT_FALSE(blocking(this_thread::isVirtual));
    EXPECT_EQ(*blocking([] { return std::make_unique<int>(3); }), 3);
    EXPECT_EQ(blocking([] { return blocking(fortyTwo); }), 42);
    EXPECT_THROW(blocking([] { throw std::out_of_range(""); }), std::out_of_range);
  });
}

}  // namespace
}  // namespace weft::test
