// To libc, each virtual thread is a thread of its own.

#include <pthread.h>
#include <sched.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cctype>
#include <clocale>
#include <csignal>
#include <fstream>
#include <mutex>
#include <set>

#include "program.hpp"
#include "sched/src/base/sanitizers.hpp"
#include "support/harness.hpp"

namespace weft::test {
namespace {

/// A virtual thread that stays parked while this lives.
class Parked {
 public:
  Parked() { started_.wait(); }
  ~Parked() {
    leave_.countDown();
    thread.join();
  }
  Parked(const Parked&) = delete;
  Parked& operator=(const Parked&) = delete;

  pthread_t handle{};
  pid_t id = 0;

 private:
  Latch started_{1};
  Latch leave_{1};

 public:
  VirtualThread thread = startVirtual("parked", [this] {
    handle = pthread_self();
    id = gettid();
    started_.countDown();
    leave_.wait();
  });
};

class PthreadMutex {
 public:
  explicit PthreadMutex(int type, int robustness = PTHREAD_MUTEX_STALLED,
                        int protocol = PTHREAD_PRIO_NONE, int sharing = PTHREAD_PROCESS_PRIVATE) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, type);
    pthread_mutexattr_setrobust(&attributes, robustness);
    pthread_mutexattr_setprotocol(&attributes, protocol);
    pthread_mutexattr_setpshared(&attributes, sharing);
    pthread_mutex_init(&mutex_, &attributes);
  }
  ~PthreadMutex() { pthread_mutex_destroy(&mutex_); }
  PthreadMutex(const PthreadMutex&) = delete;
  PthreadMutex& operator=(const PthreadMutex&) = delete;

  operator pthread_mutex_t*() { return &mutex_; }

 private:
  pthread_mutex_t mutex_{};
};

TEST(Identity, DiffersBetweenLiveThreadsAndNeverChanges) {
  constexpr int count = 200;
  std::vector<std::tuple<std::thread::id, pid_t>> seen(count);
  Barrier all(count);
  inParallel(count, [&](int index) {
    pthread_t (*const volatile askAfresh)() = pthread_self;
    const pthread_t self = askAfresh();
    seen[index] = {std::this_thread::get_id(), gettid()};
    all.arriveAndWait();
    this_thread::sleepFor(100us);
    EXPECT_EQ(askAfresh(), self);
    if (inPlugin()) return;
    EXPECT_EQ(syscall(SYS_gettid), std::get<pid_t>(seen[index]));
    EXPECT_GT(gettid(), 1 << 22);  // The kernel's limit.
  });
  std::set<std::thread::id> handles{std::this_thread::get_id()};
  std::set<pid_t> ids{gettid()};
  for (const auto& [handle, id] : seen) {
    handles.insert(handle);
    ids.insert(id);
  }
  EXPECT_EQ(handles.size(), count + 1U);
  EXPECT_EQ(gettid(), osThreadId());
  if (inPlugin()) return;  // Its `gettid` is libc's.
  EXPECT_EQ(ids.size(), count + 1U);
}

std::pair<void*, std::size_t> ownStack() {
  pthread_attr_t attributes;
  std::pair<void*, std::size_t> stack{};
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return stack;
  pthread_attr_getstack(&attributes, &stack.first, &stack.second);
  pthread_attr_destroy(&attributes);
  return stack;
}

TEST(Identity, GivesTheRealStack) {
  SKIP_IN_PLUGIN();
  for (const std::size_t size : {std::size_t{128} << 10, std::size_t{4} << 20}) {
    async({.stackSize = size}, [size] {
      const auto [bottom, length] = ownStack();
      const auto depth =
          static_cast<char*>(__builtin_frame_address(0)) - static_cast<char*>(bottom);
      EXPECT_LT(static_cast<std::size_t>(depth), length);
      EXPECT_NEAR(static_cast<double>(depth), static_cast<double>(size), 16'000);
      *static_cast<volatile char*>(bottom) = 1;
    }).get();
  }
}

TEST(Identity, OfOsThreadsIsUnchanged) {
  const auto expectOwnStack = [] {
    const auto [bottom, length] = ownStack();
    const auto room = static_cast<char*>(__builtin_frame_address(0)) - static_cast<char*>(bottom);
    EXPECT_LT(static_cast<std::size_t>(room), length);
    EXPECT_GT(static_cast<std::size_t>(room), length / 2);
  };
  expectOwnStack();
  Latch named(1);
  std::thread other([&] {
    expectOwnStack();
    named.wait();
  });
  std::array<char, 16> name{};
  EXPECT_EQ(pthread_setname_np(other.native_handle(), "fifteen letters"), 0);
  EXPECT_EQ(pthread_getname_np(other.native_handle(), name.data(), name.size()), 0);
  EXPECT_STREQ(name.data(), "fifteen letters");
  named.countDown();
  other.join();
}

TEST(Identity, ANewThreadHasTheLastLocalesCharacters) {
  inFreshProcess([] {
    const auto table = [] { return *__ctype_b_loc(); };
    const auto* before = async(table).get();
    if (!std::setlocale(LC_ALL, "C.UTF-8") || table() == before)
      GTEST_SKIP() << "needs a second locale";
    EXPECT_EQ(async(table).get(), table());
  });
}

TEST(Identity, TheNameIsTheVirtualThreads) {
  SKIP_IN_PLUGIN();
  const Parked other;
  std::array<char, 16> name{};
  async("a rather long first name", [&] {
    const std::string& first = this_thread::name();
    EXPECT_EQ(pthread_getname_np(pthread_self(), name.data(), name.size()), 0);
    EXPECT_STREQ(name.data(), "a rather long f");
    EXPECT_EQ(pthread_setname_np(pthread_self(), "sixteen letters!"), ERANGE);
    for (const char* next : {"second", "third"}) {
      EXPECT_EQ(pthread_setname_np(pthread_self(), next), 0);
      EXPECT_EQ(this_thread::name(), next);
    }
    EXPECT_EQ(first, "a rather long first name");
    std::string carriers;
    std::getline(std::ifstream("/proc/thread-self/comm"), carriers);
    EXPECT_NE(carriers, "third");
  }).get();
  EXPECT_EQ(pthread_setname_np(other.handle, "renamed"), 0);
  EXPECT_EQ(other.thread.name(), "renamed");

  std::jthread([&] {
    EXPECT_EQ(pthread_setname_np(pthread_self(), "ordinary"), 0);
    EXPECT_EQ(pthread_getname_np(pthread_self(), name.data(), name.size()), 0);
    EXPECT_STREQ(name.data(), "ordinary");
  }).join();
}

TEST(Identity, ThePriorityIsTheUsualOneAlsoInOsThreadsThatItStarts) {
  const auto expectScheduling = [](int expected) {
    int policy = -1;
    sched_param parameters{-1};
    EXPECT_EQ(pthread_getschedparam(pthread_self(), &policy, &parameters), 0);
    EXPECT_EQ(policy, expected);
    EXPECT_GE(parameters.sched_priority, 0);
  };
  onVirtual([&] {
    if (!inPlugin()) expectScheduling(SCHED_OTHER);
    std::thread([&] { expectScheduling(sched_getscheduler(0)); }).join();
  });
}

TEST(Identity, PthreadExitUnwindsAndEndsThatThreadAlone) {
  if (underTsan) GTEST_SKIP() << "TSan refuses pthread_exit on a fiber";
  std::atomic<int> destroyed = 0;
  const auto body = [&] {
    const OnDestruction onStack([&] { ++destroyed; });
    thread_local const OnDestruction ofThread([&] { ++destroyed; });
    this_thread::yield();
    pthread_exit(nullptr);
  };
  onVirtual([&] { inParallel(100, [&](int) { body(); }); });
  EXPECT_EQ(destroyed, 200);
  auto pool = newVirtualThreadPool();
  EXPECT_THROW(pool.submit(body).get(), TaskCancelled);
  EXPECT_EQ(pool.submit([] { return std::uncaught_exceptions(); }).get(), 0);
}

TEST(Identity, CallsWithAHandleOrIdReachNoOtherThread) {
  const Parked other;
  const auto attempt = [&] {
    if (!inPlugin()) {  // There these are libc's, and the id is the carrier's.
      EXPECT_EQ(pthread_cancel(other.handle), ENOTSUP);
      EXPECT_EQ(syscall(SYS_tgkill, getpid(), other.id, SIGKILL), -1);
      EXPECT_EQ(errno, ESRCH);
    }
    cpu_set_t cpus;
    EXPECT_EQ(pthread_getaffinity_np(other.handle, sizeof cpus, &cpus), ESRCH);
    clockid_t clock{};
    timespec time{};
    EXPECT_TRUE(pthread_getcpuclockid(other.handle, &clock) != 0 ||
                clock_gettime(clock, &time) != 0);
    if (sanitized) return;  // They look a handle up among the threads that they know.
    EXPECT_EQ(pthread_kill(other.handle, SIGKILL), ESRCH);
    EXPECT_EQ(pthread_join(other.handle, nullptr), EINVAL);
    EXPECT_EQ(pthread_detach(other.handle), EINVAL);
  };
  attempt();
  onVirtual(attempt);
}

TEST(Identity, WhatTheKernelKeepsForAnOsThreadStillWorks) {
  Mutex mutex;
  std::set<std::uint64_t> numbers;
  inParallel(100, [&](int) {
    for (int i = 0; i < 3; ++i) {
      EXPECT_GE(sched_getcpu(), 0);
      std::uint64_t number = 0;
      ASSERT_EQ(getrandom(&number, sizeof number, 0), 8);
      this_thread::yield();
      const std::lock_guard held(mutex);
      numbers.insert(number);
    }
  });
  EXPECT_EQ(numbers.size(), 300U);

  // A copied rseq area would go on naming the CPU of the thread that it came from.
  onVirtual([] {
    const NoParking staysOnItsCarrier;
    cpu_set_t allowed;
    ASSERT_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (!CPU_ISSET(cpu, &allowed)) continue;
      cpu_set_t one;
      CPU_ZERO(&one);
      CPU_SET(cpu, &one);
      sched_setaffinity(0, sizeof one, &one);
      EXPECT_EQ(sched_getcpu(), cpu);
    }
    sched_setaffinity(0, sizeof allowed, &allowed);
  });
}

TEST(Ownership, OfRecursiveAndErrorCheckingMutexesIsTheVirtualThreads) {
  if (underTsan) GTEST_SKIP() << "TSan reports the misuse";
  for (const int robustness : {PTHREAD_MUTEX_STALLED, PTHREAD_MUTEX_ROBUST}) {
    PthreadMutex recursive(PTHREAD_MUTEX_RECURSIVE, robustness);
    PthreadMutex checking(PTHREAD_MUTEX_ERRORCHECK, robustness);
    onVirtual([&] {
      ASSERT_EQ(pthread_mutex_lock(recursive) | pthread_mutex_lock(checking), 0);
      inParallel(8, [&](int) {
        for (pthread_mutex_t* mutex : std::array<pthread_mutex_t*, 2>{recursive, checking}) {
          EXPECT_EQ(pthread_mutex_trylock(mutex), EBUSY);
          EXPECT_EQ(pthread_mutex_unlock(mutex), EPERM);
        }
      });
      EXPECT_EQ(pthread_mutex_lock(recursive), 0);
      EXPECT_EQ(pthread_mutex_lock(checking), EDEADLK);
      EXPECT_EQ(pthread_mutex_unlock(recursive) | pthread_mutex_unlock(checking), 0);
      EXPECT_EQ(pthread_mutex_unlock(recursive), 0);
      EXPECT_EQ(pthread_mutex_unlock(recursive), EPERM);
    });
  }
}

TEST(Ownership, OfARobustMutexEndsWithTheVirtualThread) {
  if (underTsan) GTEST_SKIP() << "TSan takes a fiber's end for no death";
  PthreadMutex first(PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_ROBUST);
  PthreadMutex second(PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_ROBUST);
  const auto recover = [](pthread_mutex_t* mutex) {
    EXPECT_EQ(pthread_mutex_lock(mutex), EOWNERDEAD);
    EXPECT_EQ(pthread_mutex_consistent(mutex) | pthread_mutex_unlock(mutex), 0);
    EXPECT_EQ(pthread_mutex_lock(mutex), 0);
    EXPECT_EQ(pthread_mutex_unlock(mutex), 0);
  };
  Latch locked(1);
  const auto owner = startVirtual([&] {
    EXPECT_EQ(pthread_mutex_lock(first) | pthread_mutex_lock(second), 0);
    locked.countDown();
    this_thread::sleepFor(5ms);
  });
  locked.wait();
  recover(first);
  owner.join();
  onVirtual([&] { recover(second); });
}

// The kernel looks up the owner of these, and knows no virtual thread's id.
TEST(Ownership, OfPriorityAndSharedMutexesExcludesBothKindsOfThread) {
  if (!weftHooksAreLinked) GTEST_SKIP() << "only the hooks can lock them as the carrier";
  for (const int protocol : {PTHREAD_PRIO_NONE, PTHREAD_PRIO_INHERIT}) {
    PthreadMutex mutex(PTHREAD_MUTEX_ERRORCHECK, PTHREAD_MUTEX_STALLED, protocol,
                       PTHREAD_PROCESS_SHARED);
    int count = 0;
    const auto add = [&] {
      for (int i = 0; i < 20; ++i) {
        ASSERT_EQ(pthread_mutex_lock(mutex), 0);
        const int before = count;
        this_thread::yield();
        count = before + 1;
        ASSERT_EQ(pthread_mutex_unlock(mutex), 0);
      }
    };
    std::jthread ordinary(add);
    inParallel(8, [&](int) { add(); });
    ordinary.join();
    EXPECT_EQ(count, 9 * 20);
  }
}

TEST(Ownership, OfAStreamIsTheVirtualThreads) {
  FILE* stream = tmpfile();
  onVirtual([&] {
    flockfile(stream);
    inParallel(8, [&](int) { EXPECT_NE(ftrylockfile(stream), 0); });
    EXPECT_EQ(ftrylockfile(stream), 0);
    funlockfile(stream);
    funlockfile(stream);
  });
  EXPECT_EQ(ftrylockfile(stream), 0);
  funlockfile(stream);
  fclose(stream);
}

}  // namespace
}  // namespace weft::test
