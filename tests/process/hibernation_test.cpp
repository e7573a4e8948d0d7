#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <numeric>

#include "support/harness.hpp"

namespace weft::test {
namespace {

ThreadOptions hibernating() { return {.name = "bear", .hibernate = true}; }

void awaitFigure(const std::function<bool(const RuntimeStats&)>& reached) {
  while (!reached(runtimeStats())) this_thread::sleepFor(5ms);
}

[[gnu::noinline]] void dirty(std::size_t bytes) {
  auto* memory = static_cast<volatile char*>(alloca(bytes));
  for (std::size_t i = 0; i < bytes; i += 1024) memory[i] = 1;
}

// Fails the test unless its variables are the same after `wait`.
void keepVariablesAcross(const std::function<void()>& wait) {
  std::array<long, 1500> numbers{};
  std::iota(numbers.begin() + 100, numbers.end(), 1);
  const long* volatile where = numbers.data();
  wait();
  EXPECT_EQ(std::accumulate(where, where + numbers.size(), 0L), 1400 * 1401 / 2);
}

TEST(Trimming, ReturnsThePagesBelowALongParkedThread) {
  inFreshProcess([] {
    constexpr std::size_t deep = 200 << 10;
    Latch gate(1);
    auto all = async([&] {
      inParallel(50, [&](int) {
        keepVariablesAcross([&] {
          dirty(deep);
          gate.wait();
          dirty(deep);
        });
      });
    });
    awaitFigure([](const RuntimeStats& now) { return now.stackTrims == 51; });
    EXPECT_LT(runtimeStats().stackBytesResident, 50 * deep / 4);
    EXPECT_EQ(runtimeStats().threadsHibernating, 0U);
    gate.countDown();
    all.get();
  });
}

TEST(Trimming, SparesTheFramesBelowAContextOnTheThreadsOwnStack) {
  if (sanitized) GTEST_SKIP() << "the sanitizers do not follow such a switch";
  inFreshProcess([] {
    static Latch gate(1);
    auto thread = async([] {
      std::array<char, 64 << 10> stack{};
      keepVariablesAcross([&] {
        ucontext_t outer{};
        ucontext_t inner{};
        getcontext(&inner);
        inner.uc_stack = {.ss_sp = stack.data(), .ss_flags = 0, .ss_size = stack.size()};
        inner.uc_link = &outer;
        makecontext(
            &inner, [] { gate.wait(); }, 0);
        swapcontext(&outer, &inner);
      });
    });
    awaitFigure([](const RuntimeStats& now) { return now.stackTrims == 1; });
    gate.countDown();
    thread.get();
  });
}

class Hibernation : public testing::Test {
 protected:
  void SetUp() override {
    if (runtimeStats().guardScheme != GuardScheme::markers) GTEST_SKIP() << "needs Linux 6.13";
  }

  static void awaitHibernating(std::size_t count) {
    awaitFigure([count](const RuntimeStats& now) { return now.threadsHibernating == count; });
  }
};

TEST_F(Hibernation, LastsThroughEachKindOfLongWait) {
  Latch latch(1);
  Semaphore semaphore(0);
  Mutex mutex;
  ConditionVariable changed;
  bool done = false;
  Channel<std::string> toSleeper(0);
  Channel<int> fromSleeper(0);
  auto sockets = UnixStream::pair();
  std::array<int, 2> pipeEnds{};
  ASSERT_EQ(pipe(pipeEnds.data()), 0);
  const std::string text(100, 't');

  const std::vector<std::function<void()>> waits{
      [&] { latch.wait(); },
      [&] { EXPECT_TRUE(semaphore.tryAcquireFor(1h)); },
      [&] {
        std::unique_lock held(mutex);
        changed.wait(held, [&] { return done; });
      },
      [&] { EXPECT_EQ(toSleeper.receive(), text); },
      [&] { EXPECT_TRUE(fromSleeper.send(7)); },
      [&] {
        std::array<char, 8> buffer{};
        EXPECT_EQ(std::string(buffer.data(), sockets.first.read(buffer)), "up");
      },
      [&] { waitReadable(pipeEnds[0]); },
      [&] { EXPECT_THROW(this_thread::sleepFor(1h), Cancelled); },
  };
  auto pool = newVirtualThreadPool({.hibernate = true});
  std::vector<Future<void>> sleepers;
  sleepers.reserve(waits.size());
  for (const auto& wait : waits)
    sleepers.push_back(pool.submit([&] { keepVariablesAcross(wait); }));
  awaitHibernating(waits.size());
  EXPECT_TRUE(contains(threadDump(), "keepVariablesAcross"));

  latch.countDown();
  semaphore.release();
  {
    const std::lock_guard held(mutex);
    done = true;
  }
  changed.notifyAll();
  toSleeper.send(text);
  EXPECT_EQ(fromSleeper.receive(), 7);
  sockets.second.writeAll("up");
  close(pipeEnds[1]);
  sleepers.back().cancel();
  for (auto& sleeper : sleepers) sleeper.get();
  EXPECT_EQ(runtimeStats().threadsHibernating, 0U);
  close(pipeEnds[0]);
}

TEST_F(Hibernation, IsLeftOutWhereWeftItselfNeedsTheStack) {
  const auto trimsBefore = runtimeStats().stackTrims;
  std::atomic<Latch*> own = nullptr;
  Latch gate(1);
  auto onOwnLatch = async(hibernating(), [&] {
    Latch latch(1);
    own = &latch;
    latch.wait();
  });
  auto inBlocking = async(hibernating(), [&] { return blocking([&] { return gate.wait(), 5; }); });
  awaitFigure([&](const RuntimeStats& now) { return now.stackTrims >= trimsBefore + 2; });
  EXPECT_EQ(runtimeStats().threadsHibernating, 0U);
  own.load()->countDown();
  gate.countDown();
  onOwnLatch.get();
  EXPECT_EQ(inBlocking.get(), 5);
}

TEST_F(Hibernation, RacesWithCancellationAndDumps) {
  std::atomic<bool> enough = false;
  const std::jthread dumper([&] {
    while (!enough) static_cast<void>(snapshotThreads());
  });
  inParallel(4, [](int) {
    for (int i = 0; i < rounds(1000); ++i) {
      const auto bear = startVirtual(hibernating(), [] {
        keepVariablesAcross([] { EXPECT_THROW(this_thread::sleepFor(1h), Cancelled); });
      });
      for (int pause = 0; pause < i % 4; ++pause) this_thread::yield();
      bear.cancel();
      bear.join();
    }
  });
  enough = true;
  EXPECT_EQ(runtimeStats().threadsHibernating, 0U);
}

TEST_F(Hibernation, RacesWithWakersOfLongParkedThreads) {
  constexpr int count = crowd(4000);
  std::deque<Channel<int>> channels;
  std::vector<Future<int>> sleepers;
  sleepers.reserve(count);
  for (int i = 0; i < count; ++i) {
    sleepers.push_back(
        async(hibernating(), [&own = channels.emplace_back(0)] { return *own.receive(); }));
  }
  // From the other end, to meet the pass.
  awaitFigure([](const RuntimeStats& now) { return now.threadsHibernating != 0; });
  for (int i = count; i-- > 0;) channels[i].send(i);
  for (int i = 0; i < count; ++i) EXPECT_EQ(sleepers[i].get(), i);
}

TEST_F(Hibernation, MakesATouchFaultAndNamesTheThread) {
  if (underAsan) GTEST_SKIP() << "ASan keeps variables on the heap";
  expectDeath(SIGSEGV, "touched the stack of virtual thread \"bear\" while it hibernated", [] {
    static std::atomic<volatile int*> variable = nullptr;
    startVirtual(hibernating(), [] {
      volatile int own = 1;
      variable = &own;
      this_thread::sleepFor(1h);
    });
    awaitHibernating(1);
    std::exit(*variable);
  });
}

}  // namespace
}  // namespace weft::test
