#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <utility>
#include <weft/inspect.hpp>

#include "seen.hpp"

namespace weft::test {

constexpr int lineOfTheWait = __LINE__ + 1;
[[gnu::noinline]] void waitAtTheGate(Latch& gate) { gate.wait(); }

[[gnu::noinline]] void waitElsewhere(Latch& gate) { gate.wait(); }

namespace {

using Ids = std::vector<std::uint64_t>;

TEST(Dump, GroupsThreadsByStackAndShowsWhereTheyWait) {
  Latch gate(1);
  auto pool = newVirtualThreadPool({.name = "pool"});
  std::vector<VirtualThread> threads;
  threads.reserve(200);
  for (int i = 0; i < 200; ++i)
    threads.push_back(startVirtual("many", [&] { waitAtTheGate(gate); }));
  pool.submit([&] { waitElsewhere(gate); });
  awaitRest(201);
  this_thread::sleepFor(30ms);

  const ThreadSnapshot snapshot = snapshotThreads();
  const std::string text = threadDump();
  gate.countDown();
  for (const VirtualThread& thread : threads) thread.join();

  ASSERT_EQ(snapshot.groups.size(), 2U) << text;
  const StackGroup& many = snapshot.groups[0];
  EXPECT_EQ(many.threads.size(), 200U);
  EXPECT_EQ(many.activity, Activity::waiting);
  EXPECT_EQ(many.waitsFor, "a latch");
  frameOf(many.stack, "Latch::wait");
  const StackFrame own = frameOf(many.stack, "waitAtTheGate");
  EXPECT_TRUE(own.file.ends_with("dump_test.cpp")) << text;
  EXPECT_EQ(own.line, lineOfTheWait);

  const ThreadInfo& task = snapshot.groups[1].threads.at(0);
  EXPECT_EQ(task.name, "pool-1");
  EXPECT_EQ(task.executor, "pool");
  EXPECT_GE(task.since, 29ms);
  EXPECT_EQ(task.object, many.threads[0].object);
  EXPECT_TRUE(snapshot.deadlocks.empty());

  EXPECT_TRUE(contains(text, "200 waiting for a latch:\n"));
  EXPECT_TRUE(contains(text, "  and 195 more\n"));
  EXPECT_TRUE(contains(text, "\"pool-1\" of executor \"pool\" for "));
  EXPECT_TRUE(contains(text, "waitElsewhere"));
}

TEST(Dump, ShowsRunningAndUnstartedThreadsWhileEveryCarrierIsHeld) {
  inFreshProcess([] {
    configure({.carriers = 1});
    std::atomic<bool> release = false;
    std::atomic<bool> holding = false;
    const auto hog = startVirtual("hog", [&] { computeUntil(holding, release); });
    awaitState([&] { return holding.load(); });
    const auto behind = startVirtual("behind", [] {});
    auto tenant = newVirtualThreadPool({.name = "tenant", .weight = 1});
    tenant.submit([] {});

    ThreadSnapshot snapshot;
    // A carrier that the kernel does not run just now cannot be sampled.
    awaitState([&] {
      return snapshot = snapshotThreads(), underTsan || !snapshot.groups.at(0).stack.empty();
    });
    release = true;
    EXPECT_EQ(groupOf(snapshot, "hog").activity, Activity::running);
    if (!underTsan) frameOf(groupOf(snapshot, "hog").stack, "computeUntil");
    EXPECT_EQ(groupOf(snapshot, "behind").activity, Activity::runnable);
    EXPECT_EQ(groupOf(snapshot, "tenant-1").threads.size(), 2U);
    behind.join();
  });
}

#if defined(__x86_64__)
// As in a stub of the PLT, the way to its caller depends on rip: it is rsp + 8 + (rip & 0).
extern "C" void spinAsInAStub(const std::atomic<bool>* end);
asm(R"(
  .pushsection .text
  .type spinAsInAStub, @function
spinAsInAStub:
  .cfi_startproc
  .cfi_escape 0x0f, 7, 0x77, 8, 0x80, 0, 0x30, 0x1a, 0x22
  cmpb $0, (%rdi)
  je spinAsInAStub
  ret
  .cfi_endproc
  .size spinAsInAStub, . - spinAsInAStub
  .popsection)");

TEST(Dump, FindsTheCallersOfAThreadThatIsInAStub) {
  if (underTsan) GTEST_SKIP() << "TSan holds signals back";
  std::atomic<bool> end = false;
  const auto thread = startVirtual([&] { spinAsInAStub(&end); });
  std::vector<StackFrame> stack;
  awaitState([&] {
    for (StackGroup& group : snapshotThreads().groups) {
      if (!group.stack.empty() && group.stack[0].function == "spinAsInAStub")
        stack = std::move(group.stack);
    }
    return !stack.empty();
  });
  end = true;
  thread.join();
  frameOf(stack, "FindsTheCallers");
}
#endif

TEST(Dump, WorksFromACancelledThreadWithASmallStack) {
  Latch cancelled(1);
  std::string text;
  const auto thread =
      startVirtual({.name = "small", .stackSize = (sanitized ? 64 : 16) << 10}, [&] {
        {
          const Uncancellable meanwhile;
          cancelled.wait();
        }
        text = threadDump();
      });
  thread.cancel();
  cancelled.countDown();
  thread.join();
  EXPECT_TRUE(contains(text, "\"small\""));
}

// Waits for the dump to name a deadlock.
Ids onlyDeadlock() {
  ThreadSnapshot snapshot;
  awaitState([&] { return !(snapshot = snapshotThreads(Stacks::none)).deadlocks.empty(); });
  EXPECT_EQ(snapshot.deadlocks.size(), 1U);
  Ids ids = snapshot.deadlocks[0];
  std::sort(ids.begin(), ids.end());
  return ids;
}

template <class Lock>
void expectDeadlockOfTwo() {
  inFreshProcess([] {
    static std::array<Lock, 2> locks;
    static Barrier bothHold(2);
    auto take = [](std::size_t first) {
      return startVirtual(first == 0 ? "left" : "right", [first] {
        const std::lock_guard own(locks[first]);
        bothHold.arriveAndWait();
        const std::lock_guard other(locks[1 - first]);
      });
    };
    const VirtualThread left = take(0);
    const VirtualThread right = take(1);
    awaitParked(startVirtual("bystander", [left] { left.join(); }));
    EXPECT_EQ(onlyDeadlock(), (Ids{left.id(), right.id()}));
    EXPECT_TRUE(contains(threadDump(),
                         "Deadlock:\n  #1 \"left\" waits for a mutex, blocked by #2 \"right\"\n"));
  });
}

TEST(Deadlock, OfMutexesIsNamed) { expectDeadlockOfTwo<Mutex>(); }

TEST(Deadlock, OfRecursiveMutexesIsNamed) { expectDeadlockOfTwo<RecursiveMutex>(); }

TEST(Deadlock, OfSharedMutexesIsNamed) { expectDeadlockOfTwo<SharedMutex>(); }

TEST(Deadlock, ThroughAFutureAndAScopeIsNamed) {
  inFreshProcess([] {
    static Mutex mutex;
    startVirtual([] {
      const std::lock_guard held(mutex);
      async([] {
        Scope scope;
        scope.fork([] { this_thread::sleepFor(1h); });
        scope.fork([] { const std::lock_guard again(mutex); });
        scope.join();
      }).get();
    });
    EXPECT_EQ(onlyDeadlock().size(), 3U);
  });
}

TEST(Deadlock, IsNotClaimedOfAWaitWithADeadline) {
  inFreshProcess([] {
    static Mutex mutex;
    startVirtual([] {
      const std::lock_guard held(mutex);
      static_cast<void>(startVirtual([] { const std::lock_guard again(mutex); }).joinFor(1h));
    });
    awaitRest(2);
    EXPECT_TRUE(snapshotThreads().deadlocks.empty());
  });
}

TEST(Deadlock, IsNotBlamedOnASuccessorOfAThreadThatLeftAMutexLocked) {
  inFreshProcess([] {
    configure({.carriers = 1});
    static Mutex mutex;
    onVirtual([] {
      const std::uint64_t culprit = async([] { return mutex.lock(), this_thread::id(); }).get();
      awaitParked(startVirtual("victim", [] { mutex.lock(); }));
      const ThreadSnapshot snapshot = snapshotThreads(Stacks::none);
      EXPECT_EQ(groupOf(snapshot, "victim").threads.at(0).blocker, culprit);
      EXPECT_TRUE(snapshot.deadlocks.empty());
    });
  });
}

template <class Lock>
void expectNoDeadlockAsItIsPassedOn() {
  Lock lock;
  std::atomic<bool> enough = false;
  auto users = async([&] {
    inParallel(4, [&](int) {
      while (!enough) {
        const std::lock_guard held(lock);
        this_thread::yield();
      }
    });
  });
  std::size_t claimed = 0;
  for (int i = 0; i < rounds(5000); ++i) claimed += snapshotThreads(Stacks::none).deadlocks.size();
  enough = true;
  users.get();
  EXPECT_EQ(claimed, 0U);
}

TEST(Deadlock, IsNotClaimedOfALockThatIsPassedOn) {
  expectNoDeadlockAsItIsPassedOn<Mutex>();
  expectNoDeadlockAsItIsPassedOn<SharedMutex>();
}

TEST(Dump, NeedsNoLockOfStdios) {
  inFreshProcess([] {
    std::FILE* file = std::tmpfile();
    flockfile(file);
    const auto flusher = startVirtual("flusher", [] { std::fflush(nullptr); });
    auto isBlocked = [](const StackGroup& group) {
      return group.systemCall == "futex" && !group.stack.empty();
    };
    awaitState([&] {
      const std::vector<StackGroup> groups = snapshotThreads().groups;
      return std::any_of(groups.begin(), groups.end(), isBlocked);
    });
    funlockfile(file);
    flusher.join();
  });
}

TEST(Dump, IsSafeWhileThreadsStartEndMigrateAndThrow) {
  std::atomic<bool> enough = false;
  std::array<Mutex, 2> locks;
  auto pool = newVirtualThreadPool({.name = std::string(40, 'p'), .weight = 1});
  auto churn = async([&] {
    inParallel(16, [&](int i) {
      while (!enough) {
        auto body = [&] {
          const std::lock_guard first(locks[0]);
          this_thread::yield();
          const std::lock_guard second(locks[1]);
          throw std::runtime_error("as planned");
        };
        auto thread = i % 2 == 0 ? async(std::string(40, 'n'), body) : pool.submit(body);
        EXPECT_THROW(thread.get(), std::runtime_error);
        this_thread::sleepFor(i * 5us);
      }
    });
  });
  for (int i = 0; i < 200; ++i) {
    const ThreadSnapshot snapshot = snapshotThreads(i % 100 == 50 ? Stacks::all : Stacks::none);
    EXPECT_TRUE(snapshot.deadlocks.empty());
    std::set<std::uint64_t> ids;
    for (const StackGroup& group : snapshot.groups) {
      for (const ThreadInfo& thread : group.threads) EXPECT_TRUE(ids.insert(thread.id).second);
    }
  }
  enough = true;
  churn.get();
}

TEST(Dump, EscapesNamesInEveryFormat) {
  const std::string name = "é\"\n\x1b[2J\xc2\x9b\\\xff";
  Latch gate(1);
  const auto thread = startVirtual(name, [&] { waitAtTheGate(gate); });
  awaitRest(1);
  const std::string text = threadDump();
  const auto json = nlohmann::json::parse(threadDumpJson());
  gate.countDown();
  thread.join();

  EXPECT_TRUE(contains(text, "\"é\\\"\\x0a\\x1b[2J\\x9b\\\\\\xff\""));
  const auto& group = json.at("groups").at(0);
  EXPECT_EQ(group.at("waitsFor"), "a latch");
  EXPECT_EQ(group.at("threads").at(0).at("id"), thread.id());
  EXPECT_EQ(group.at("threads").at(0).at("name"), "é\"\n\x1b[2J\xc2\x9b\\\uFFFD");
  EXPECT_TRUE(contains(group.at("stack").dump(), "waitAtTheGate"));
}

TEST(Dump, HasStacksAgainAfterAFirstOneWithoutDescriptors) {
  if (sanitized) GTEST_SKIP() << "the sanitizers need descriptors of their own";
  inFreshProcess([] {
    Latch gate(1);
    const auto thread = startVirtual("waiter", [&] { waitAtTheGate(gate); });
    awaitRest(1);
    rlimit usual{};
    getrlimit(RLIMIT_NOFILE, &usual);
    const rlimit none{0, usual.rlim_max};
    setrlimit(RLIMIT_NOFILE, &none);
    EXPECT_TRUE(contains(snapshotThreads().whyNoStacks, "Too many open files"));
    setrlimit(RLIMIT_NOFILE, &usual);
    frameOf(groupOf(snapshotThreads(), "waiter").stack, "waitAtTheGate");
    gate.countDown();
    thread.join();
  });
}

TEST(Dump, KeepsTheFilesThatItReadsFromChildren) {
  Latch gate(1);
  const auto thread = startVirtual([&] { waitAtTheGate(gate); });
  awaitRest(1);
  const std::jthread dumper([](const std::stop_token& enough) {
    while (!enough.stop_requested()) static_cast<void>(threadDump());
  });
  const auto isOfTheProgram = [](int descriptor) {
    std::error_code closed;
    return std::filesystem::equivalent("/proc/self/fd/" + std::to_string(descriptor),
                                       "/proc/self/exe", closed);
  };
  int flags = -1;
  for (int descriptor = 0; flags < 0; descriptor = (descriptor + 1) % 100) {
    if (isOfTheProgram(descriptor)) flags = fcntl(descriptor, F_GETFD);
  }
  EXPECT_EQ(flags, FD_CLOEXEC);
  gate.countDown();
  thread.join();
}

TEST(Dump, ComesOnASignalOnceThatIsAskedFor) {
  expectExit(0, "1 waiting for a latch:\n  #1 \"stuck\"", [] {
    static Latch gate(1);
    static Semaphore asked(0);
    awaitParked(startVirtual("stuck", [] { gate.wait(); }));
    awaitRest(1);
    dumpOnSignal(SIGQUIT, [first = true]() mutable {
      asked.release();
      return std::exchange(first, false) ? threadDump() : "";
    });
    for (int i = 0; i < 2; ++i) {  // The second shows that the first has been written.
      kill(getpid(), SIGQUIT);
      asked.acquire();
    }
  });
}

}  // namespace
}  // namespace weft::test
