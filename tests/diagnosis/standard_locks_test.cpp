// What dumps say of the standard library's locks and threads, and of ordinary threads.

#include <future>
#include <mutex>
#include <nlohmann/json.hpp>
#include <shared_mutex>
#include <weft/inspect.hpp>

#include "seen.hpp"

namespace weft::test {

template <class Lock>
[[gnu::noinline]] void lockBoth(Lock& first, Lock& second, Barrier& bothHold) {
  const std::lock_guard own(first);
  bothHold.arriveAndWait();
  const std::lock_guard other(second);
}

namespace {

class StandardDeadlock : public testing::Test {
  void SetUp() override {
    if (underTsan) GTEST_SKIP() << "these run without the hooks there";
  }
};

// The names in the one cycle that a dump comes to find, in order of name.
Strings namesInDeadlock(ThreadSnapshot& snapshot, Stacks stacks = Stacks::none) {
  awaitState([&] { return !snapshotThreads(Stacks::none).deadlocks.empty(); });
  snapshot = snapshotThreads(stacks);
  EXPECT_EQ(snapshot.deadlocks.size(), 1U);
  Strings names;
  for (const auto* groups : {&snapshot.groups, &snapshot.ordinaryThreads}) {
    for (const StackGroup& group : *groups) {
      for (const ThreadInfo& thread : group.threads) {
        if (std::ranges::count(snapshot.deadlocks.at(0), thread.id) != 0)
          names.push_back(thread.name);
      }
    }
  }
  std::ranges::sort(names);
  return names;
}

std::thread startOrdinary(const char* name, std::function<void()> body) {
  return std::thread([name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    body();
  });
}

template <class Lock>
void expectCycleOfTwo(bool rightIsOrdinary, const std::string& waitsFor) {
  inFreshProcess([&] {
    static std::array<Lock, 2> locks;
    static Barrier bothHold(2);
    startVirtual("left", [] { lockBoth(locks[0], locks[1], bothHold); });
    const auto right = [] { lockBoth(locks[1], locks[0], bothHold); };
    if (rightIsOrdinary) {
      startOrdinary("right", right).detach();
    } else {
      startVirtual("right", right);
    }
    ThreadSnapshot snapshot;
    EXPECT_EQ(namesInDeadlock(snapshot), (Strings{"left", "right"}));
    EXPECT_TRUE(contains(toString(snapshot), "Deadlock:\n  #1 \"left\" waits for " + waitsFor +
                                                 ", blocked by " +
                                                 (rightIsOrdinary ? "OS thread " : "#2 ")));
    EXPECT_NE(groupOf(snapshot, "left").threads.at(0).object, 0U);
    EXPECT_EQ(nlohmann::json::parse(toJson(snapshot)).contains("ordinaryThreads"), rightIsOrdinary);
    std::_Exit(testing::Test::HasFailure() ? 1 : 0);  // The locks cannot be destroyed.
  });
}

TEST_F(StandardDeadlock, OfEachKindOfMutexIsNamed) {
  for (const bool ordinary : {false, true}) {
    expectCycleOfTwo<std::mutex>(ordinary, "a standard mutex");
    expectCycleOfTwo<std::recursive_mutex>(ordinary, "a standard mutex");
    expectCycleOfTwo<std::shared_mutex>(ordinary, "a standard shared mutex");
  }
  expectCycleOfTwo<Mutex>(true, "a mutex");
}

TEST_F(StandardDeadlock, OfAThreadWithItselfIsNamed) {
  inFreshProcess([] {
    static std::mutex mutex;
    startVirtual("twice", [] { mutex.lock(), mutex.lock(); });
    ThreadSnapshot snapshot;
    EXPECT_EQ(namesInDeadlock(snapshot), Strings{"twice"});
  });
}

TEST_F(StandardDeadlock, ThroughJoinsOfBothKindsIsNamed) {
  inFreshProcess([] {
    static std::mutex mutex;
    startVirtual("first", [] {
      const std::lock_guard held(mutex);
      startOrdinary("second", [] { startVirtual("third", [] { mutex.lock(); }).join(); }).join();
    });
    ThreadSnapshot snapshot;
    EXPECT_EQ(namesInDeadlock(snapshot, Stacks::all), (Strings{"first", "second", "third"}));
    EXPECT_TRUE(contains(toString(snapshot), "\"first\" waits for an OS thread to end"));
  });
}

TEST_F(StandardDeadlock, IsNotClaimedOfAMutexThatBothKindsPassOn) {
  std::mutex mutex;
  std::atomic<bool> enough = false;
  const auto use = [&] {
    while (!enough) {
      const std::lock_guard held(mutex);
      std::this_thread::yield();
    }
  };
  auto virtualUsers = async([&] { inParallel(2, [&](int) { use(); }); });
  const std::jthread first(use);
  const std::jthread second(use);
  std::size_t claimed = 0;
  for (int i = 0; i < rounds(2000); ++i) claimed += snapshotThreads(Stacks::none).deadlocks.size();
  enough = true;
  virtualUsers.get();
  EXPECT_EQ(claimed, 0U);
}

TEST_F(StandardDeadlock, AHolderComesBeforeThoseThatWaitForIt) {
  std::mutex mutex;
  Latch release(1);
  const auto holder = startVirtual("holder", [&] {
    const std::lock_guard held(mutex);
    release.wait();
  });
  awaitParked(holder);
  std::vector<VirtualThread> victims(10);
  for (VirtualThread& victim : victims)
    victim = startVirtual("victim", [&] { const std::lock_guard held(mutex); });
  awaitRest(11);
  const ThreadSnapshot snapshot = snapshotThreads(Stacks::none);
  release.countDown();
  for (const VirtualThread& victim : victims) victim.join();
  holder.join();
  ASSERT_EQ(snapshot.groups.size(), 2U);
  EXPECT_EQ(snapshot.groups[0].threads.at(0).name, "holder");
  EXPECT_EQ(snapshot.groups[1].threads.at(0).blocker, holder.id());
}

TEST(Dump, NamesAnOrdinaryThreadToWhichASharedMutexWasHanded) {
  SharedMutex mutex;
  Latch holds(1);
  Latch release(1);
  std::unique_lock first(mutex);
  std::thread heir = startOrdinary("heir", [&] {
    const std::lock_guard held(mutex);
    holds.countDown();
    release.wait();
  });
  const auto ordinaryThread = [](const ThreadSnapshot& snapshot) {
    for (const StackGroup& group : snapshot.ordinaryThreads) {
      for (const ThreadInfo& thread : group.threads) {
        if (thread.name == "heir") return thread;
      }
    }
    return ThreadInfo();
  };
  awaitState([&] { return ordinaryThread(snapshotThreads(Stacks::none)).blocker != 0; });
  first.unlock();
  holds.wait();
  const auto reader = startVirtual("reader", [&] { const std::shared_lock held(mutex); });
  awaitRest(1);
  const ThreadSnapshot snapshot = snapshotThreads(Stacks::none);
  release.countDown();
  heir.join();
  reader.join();
  EXPECT_NE(ordinaryThread(snapshot).id, 0U);
  EXPECT_EQ(groupOf(snapshot, "reader").threads.at(0).blocker, ordinaryThread(snapshot).id);
}

TEST(Frames, OfWeftAndOfInvokeAreLeftOutUnlessAskedFor) {
  Channel<int> channel(0);
  const std::function<void()> body = [&] { channel.receive(); };
  const auto thread = startVirtual("reader", body);
  awaitRest(1);
  const std::string brief = threadDump();
  const std::string whole = toString(snapshotThreads(Stacks::all, Frames::all));
  channel.close();
  thread.join();
  EXPECT_TRUE(contains(brief, "Channel<int>::receive"));
  EXPECT_TRUE(contains(brief, "standard_locks_test.cpp"));
  for (const char* hidden : {"weft::detail::", "__invoke"}) {
    EXPECT_FALSE(contains(brief, hidden)) << brief;
    EXPECT_TRUE(contains(whole, hidden));
  }
}

}  // namespace
}  // namespace weft::test
