// Standard locks that are held across waits, and shared with ordinary threads.

#include <linux/futex.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <algorithm>
#include <barrier>
#include <climits>
#include <condition_variable>
#include <csignal>
#include <future>
#include <semaphore>
#include <shared_mutex>

#include "support/harness.hpp"

namespace weft::test {
namespace {

// Runs `body` on many virtual threads and on two ordinary ones.
void onBothKinds(int virtualThreads, const std::function<void()>& body) {
  const std::jthread first(body);
  const std::jthread second(body);
  inParallel(virtualThreads, [&](int) { body(); });
}

void waitSomehow(int round) {
  if (round % 16 == 0) std::this_thread::sleep_for(20us);
  if (round % 4 == 1) this_thread::yield();
}

class SpinLock {
 public:
  SpinLock() { pthread_spin_init(&lock_, PTHREAD_PROCESS_PRIVATE); }
  void lock() { pthread_spin_lock(&lock_); }
  void unlock() { pthread_spin_unlock(&lock_); }

 private:
  pthread_spinlock_t lock_{};
};

class PosixSemaphore {
 public:
  PosixSemaphore() { sem_init(&semaphore_, 0, 1); }
  void lock() { sem_wait(&semaphore_); }
  void unlock() { sem_post(&semaphore_); }

 private:
  sem_t semaphore_{};
};

template <class Lock>
class HeldAcrossAWait : public testing::Test {};

using Locks = testing::Types<std::mutex, std::recursive_mutex, std::shared_mutex, PosixSemaphore>;
TYPED_TEST_SUITE(HeldAcrossAWait, Locks);

TYPED_TEST(HeldAcrossAWait, ItStillExcludes) {
  TypeParam lock;
  int count = 0;
  const int each = rounds(500);
  onBothKinds(20, [&] {
    for (int round = 0; round < each; ++round) {
      const std::lock_guard held(lock);
      const int before = count;
      waitSomehow(round);
      count = before + 1;
    }
  });
  EXPECT_EQ(count, 22 * each);
}

TYPED_TEST(HeldAcrossAWait, AHolderThatLocksAgainAtOnceStarvesNobody) {
  TypeParam lock;
  bool served = false;
  Latch holding(1);
  const auto greedy = startVirtual([&] {
    for (bool first = true;; first = false) {
      const std::lock_guard held(lock);
      if (first) holding.countDown();
      if (served) return;
      std::this_thread::sleep_for(100us);
    }
  });
  holding.wait();
  onVirtual([&] { (void)std::lock_guard{lock}, served = true; });
  greedy.join();
}

TYPED_TEST(HeldAcrossAWait, MainMayHoldItWhileItJoins) {
  TypeParam lock;
  std::unique_lock held(lock);
  std::vector<VirtualThread> waiters(20);
  for (auto& waiter : waiters)
    awaitParked(waiter = startVirtual([&] { (void)std::lock_guard{lock}; }));
  onVirtual([] {});
  held.unlock();
  for (const auto& waiter : waiters) waiter.join();
}

TEST(AStarvingWaiter, DoesNotBlockAThreadThatHoldsItsCarrier) {
  std::mutex mutex;
  onVirtual([&] {
    std::unique_lock held(mutex);
    const auto waiter = startVirtual([&] { (void)std::lock_guard{mutex}; });
    for (int round = 0; round < 20; ++round) {
      std::this_thread::sleep_for(200us);
      const NoParking guard;
      held.unlock();
      held.lock();
    }
    held.unlock();
    waiter.join();
  });
}

TEST(AReadersLockThatPrefersWriters, HoldsNewReadersBack) {
  pthread_rwlock_t lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
  bool written = false;
  pthread_rwlock_rdlock(&lock);
  const auto writer = startVirtual([&] {
    pthread_rwlock_wrlock(&lock);
    written = true;
    pthread_rwlock_unlock(&lock);
  });
  awaitParked(writer);
  const auto reader = startVirtual([&] {
    pthread_rwlock_rdlock(&lock);
    EXPECT_TRUE(written);
    pthread_rwlock_unlock(&lock);
  });
  awaitParked(reader);
  pthread_rwlock_unlock(&lock);
  writer.join();
  reader.join();
}

TEST(SpinLock, MayBeHeldAcrossAWait) {
  SpinLock lock;
  int count = 0;
  inParallel(10, [&](int) {
    const std::lock_guard held(lock);
    const int before = count;
    std::this_thread::sleep_for(100us);
    count = before + 1;
  });
  EXPECT_EQ(count, 10);
}

TEST(RecursiveMutex, IsNotOwnedByTheOtherThreadsOfTheCarrier) {
  std::recursive_mutex mutex;
  onVirtual([&] {
    const std::lock_guard outer(mutex);
    const std::lock_guard inner(mutex);
    inParallel(20, [&](int) { EXPECT_FALSE(mutex.try_lock()); });
  });
}

TEST(SharedMutex, ReadersShareAndWritersDoNot) {
  std::shared_mutex mutex;
  std::barrier together(10);
  inParallel(10, [&](int) { std::shared_lock{mutex}, together.arrive_and_wait(); });

  std::pair<int, int> alike;
  onBothKinds(20, [&] {
    for (int round = 0; round < rounds(500); ++round) {
      if (round % 5 == 0) {
        const std::lock_guard writing(mutex);
        ++alike.first;
        waitSomehow(round);
        ++alike.second;
      } else {
        const std::shared_lock reading(mutex);
        const int first = alike.first;
        waitSomehow(round);
        ASSERT_EQ(first, alike.second);
      }
    }
  });
}

TEST(TimedMutex, TimeoutsThatRaceWithUnlocksLoseNoWakeUp) {
  std::timed_mutex mutex;
  std::atomic<int> locked = 0;
  int count = 0;
  onBothKinds(20, [&] {
    for (int round = 0; round < rounds(1000); ++round) {
      if (round % 3 == 0) {
        mutex.lock();
      } else if (!mutex.try_lock_until(std::chrono::system_clock::now() + round % 50 * 1us)) {
        continue;
      }
      ++locked;
      ++count;
      waitSomehow(round);
      mutex.unlock();
    }
  });
  EXPECT_EQ(count, locked);
}

TEST(ConditionVariable, NoNotificationIsLostBetweenKindsOfThread) {
  std::mutex mutex;
  std::condition_variable hasItem;
  std::condition_variable hasRoom;
  bool full = false;
  int moved = 0;
  const int each = rounds(1000);
  auto side = [&](bool produces) {
    onBothKinds(6, [&] {
      for (int round = 0; round < each; ++round) {
        std::unique_lock held(mutex);
        auto& own = produces ? hasRoom : hasItem;
        while (full == produces)
          round % 3 ? own.wait(held) : void(own.wait_for(held, round % 40 * 1us));
        full = produces;
        ++moved;
        if (round % 2) held.unlock();
        (produces ? hasItem : hasRoom).notify_one();
      }
    });
  };
  std::jthread consumers(side, false);
  side(true);
  consumers.join();
  EXPECT_EQ(moved, 16 * each);
}

TEST(ConditionVariable, AnOrdinaryThreadsWaitWakesAThreadParkedOnTheMutex) {
  std::mutex mutex;
  std::condition_variable changed;
  bool done = false;
  std::unique_lock held(mutex);
  const auto thread =
      startVirtual([&] { (void)std::lock_guard{mutex}, done = true, changed.notify_one(); });
  awaitParked(thread);
  changed.wait(held, [&] { return done; });
  held.unlock();
  thread.join();
}

TEST(ConditionVariable, PthreadCancelStillEndsAnOrdinaryWaitWithTheMutexLocked) {
  if (sanitized) GTEST_SKIP() << "the sanitizers do not follow a forced unwind";
  pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
  pthread_cond_t never = PTHREAD_COND_INITIALIZER;
  int unlocked = -1;
  std::thread waiter([&] {
    pthread_mutex_lock(&mutex);
    struct Unlock {
      ~Unlock() { result = pthread_mutex_unlock(mutex); }
      pthread_mutex_t* mutex;
      int& result;
    } const unlock{&mutex, unlocked};
    for (;;) pthread_cond_wait(&never, &mutex);
  });
  pthread_cancel(waiter.native_handle());
  waiter.join();
  EXPECT_EQ(unlocked, 0);
}

TEST(CallOnce, MayWaitAndThrow) {
  std::once_flag once;
  int attempts = 0;
  std::atomic<int> winner = 0;
  std::atomic<int> next = 0;
  onBothKinds(20, [&] {
    const int own = ++next;
    try {
      std::call_once(once, [&attempts, &winner, &own] {
        const int attempt = ++attempts;
        std::this_thread::sleep_for(1ms);
        if (attempt < 4) throw int{own};
        winner = own;
      });
      EXPECT_NE(winner, 0);
    } catch (int thrower) {
      EXPECT_EQ(thrower, own) << "it ran another thread's function";
    }
  });
  EXPECT_EQ(attempts, 4);
}

TEST(StaticInitialiser, MayWaitAndThrow) {
  static int attempts = 0;
  onBothKinds(20, [] {
    try {
      static const int value = [] {
        std::this_thread::sleep_for(1ms);
        return ++attempts < 3 ? throw 0 : attempts;
      }();
      EXPECT_EQ(value, 3);
    } catch (int) {
    }
  });
  EXPECT_EQ(attempts, 3);
}

TEST(OneTimeWork, MayJoinAThreadWhileOthersWaitForItOnEveryCarrier) {
  using Work = std::function<void()>;
  const auto inStatic = [](const Work& work) {
    [[maybe_unused]] static const bool done = (work(), true);
  };
  const auto inCallOnce = [](const Work& work) {
    static std::once_flag once;
    std::call_once(once, work);
  };
  for (void (*const guarded)(const Work&) : {+inStatic, +inCallOnce}) {
    std::vector<VirtualThread> others(20);
    guarded([&] {
      for (auto& other : others)
        awaitParked(other = startVirtual([=] { guarded([] { ADD_FAILURE(); }); }));
      startVirtual([] { std::this_thread::sleep_for(1ms); }).join();
    });
    for (const auto& other : others) other.join();
  }
}

TEST(PthreadBarrier, KeepsItsRoundsApart) {
  pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, nullptr, 12);
  std::atomic<int> arrivals = 0;
  std::atomic<int> serial = 0;
  const int count = rounds(500);
  onBothKinds(10, [&] {
    for (int round = 1; round <= count; ++round) {
      ++arrivals;
      serial += pthread_barrier_wait(&barrier) != 0;
      ASSERT_GE(arrivals, 12 * round);
    }
  });
  EXPECT_EQ(serial, count);
}

TEST(Futures, ManyWaitAtOnceWithoutAnyThread) {
  std::vector<std::promise<int>> promises(crowd(2000));
  auto pool = newVirtualThreadPool();
  std::atomic<std::size_t> sum = 0;
  const std::size_t threadsBefore = runtimeStats().blockingThreads;
  for (auto& promise : promises)
    pool.submit([&sum, future = promise.get_future()]() mutable { sum += future.get(); });
  pool.submit([] {}).get();
  EXPECT_LE(runtimeStats().blockingThreads, threadsBefore);
  for (auto& promise : promises) promise.set_value(1);
  pool.shutdown();
  pool.awaitTermination({});
  EXPECT_EQ(sum, promises.size());
}

// libstdc++ asks for all of them to be woken each time.
TEST(CountingSemaphore, APermitWakesOneOfItsWaiters) {
  std::counting_semaphore<> permits(0);
  std::atomic<int> passed = 0;
  simulated([&] {
    std::vector<VirtualThread> threads(100);
    for (VirtualThread& thread : threads)
      thread = startVirtual([&] { permits.acquire(), ++passed; });
    for (int released = 0; released < 100; ++released) {
      this_thread::sleepFor(1s);
      EXPECT_EQ(passed, released);
      permits.release();
      EXPECT_EQ(std::ranges::count(threads, ThreadState::runnable, &VirtualThread::state), 1);
    }
    for (const VirtualThread& thread : threads) thread.join();
  });
  EXPECT_EQ(passed, 100);
}

TEST(AtomicWait, EndsForEachOfManyFlagsInAnyOrder) {
  const int count = crowd(2000);
  std::vector<std::atomic<bool>> flags(count);
  std::atomic<int> gate = 0;
  const std::jthread setter([&] {
    for (int i = 0; i < count; ++i) {
      std::atomic<bool>& flag = flags[i * 7 % count];
      flag = true;
      flag.notify_one();
    }
    gate = 1;
    gate.notify_all();
  });
  std::atomic<int> passed = 0;
  inParallel(count, [&](int i) {
    flags[i].wait(false);
    gate.wait(0);
    passed += flags[i] ? gate.load() : 0;
  });
  EXPECT_EQ(passed, count);
}

TEST(Futex, AWakeOfAllReachesThoseThatDoNotPollThoughTheWordIsTheSame) {
  int word = 0;
  std::vector<VirtualThread> threads(50);
  for (VirtualThread& thread : threads) {
    thread = startVirtual([&] { EXPECT_EQ(syscall(SYS_futex, &word, FUTEX_WAIT, 0, nullptr), 0); });
    awaitParked(thread);
  }
  EXPECT_EQ(syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX), 50);
  for (const VirtualThread& thread : threads) thread.join();
}

TEST(SpinLock, AllButOneOfItsWaitersPark) {
  SpinLock lock;
  lock.lock();
  std::vector<VirtualThread> threads(50);
  int passed = 0;
  for (VirtualThread& thread : threads)
    thread = startVirtual([&] {
      const std::lock_guard held(lock);
      ++passed;
    });
  awaitState([&] {
    return std::ranges::count(threads, ThreadState::waiting, &VirtualThread::state) == 49;
  });
  lock.unlock();
  for (const VirtualThread& thread : threads) thread.join();
  EXPECT_EQ(passed, 50);
}

// More addresses than the table has buckets, which leave it in another order than they came.
TEST(StandardMutexes, EachOfThousandsWakesItsOwnWaiter) {
  const int count = crowd(20'000);
  std::vector<std::mutex> mutexes(count);
  std::vector<VirtualThread> threads(count);
  if (underTsan) GTEST_SKIP() << "TSan allows a thread 64 locks";
  for (int i = 0; i < count; ++i) {
    mutexes[i].lock();
    threads[i] = startVirtual([&mutexes, i] { const std::lock_guard held(mutexes[i]); });
  }
  for (const VirtualThread& thread : threads) awaitParked(thread);
  for (int i = 0; i < count; ++i) mutexes[i * 7 % count].unlock();
  for (const VirtualThread& thread : threads) thread.join();
  EXPECT_TRUE(std::ranges::all_of(mutexes, [](std::mutex& mutex) {
    return std::unique_lock(mutex, std::try_to_lock).owns_lock();
  }));
}

TEST(Futex, AnotherProcessCanWakeAWaitOnSharedMemory) {
  if (sanitized) GTEST_SKIP() << "it forks";
  void* page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  auto& word = *static_cast<std::atomic<int>*>(page);
  const auto waiter = startVirtual([&] {
    while (word == 0) syscall(SYS_futex, page, FUTEX_WAIT, 0, nullptr);
  });
  awaitParked(waiter);
  const pid_t child = fork();
  if (child == 0) _exit((word = 1, syscall(SYS_futex, page, FUTEX_WAKE, 1)) < 0);
  waiter.join();
  EXPECT_EQ(waitpid(child, nullptr, 0), child);
  munmap(page, 4096);
}

TEST(PosixSemaphore, MayBePostedByAHandlerThatInterruptsAnything) {
  if (underTsan) GTEST_SKIP() << "TSan puts handlers off";
  inFreshProcess([] {
    static sem_t posted;
    static std::atomic<int> posts;
    sem_init(&posted, 0, 0);
    std::atomic<int> taken = 0;
    for (int i = 0; i < 8; ++i) {
      startVirtual([&] {
        while (sem_wait(&posted) == 0) ++taken;
      });
    }
    static std::atomic<bool> signalIsDue;
    std::signal(SIGUSR1, [](int) { ++posts, sem_post(&posted), signalIsDue = false; });
    sigevent event{};
    event.sigev_signo = SIGUSR1;
    timer_t timer{};
    timer_create(CLOCK_MONOTONIC, &event, &timer);
    const itimerspec soon{{}, {0, 30'000}};
    for (int i = 0; i < rounds(50'000); ++i) {
      // Each signal is asked for singly, so that a slow machine still gets from one to the next.
      if (!signalIsDue.exchange(true)) timer_settime(timer, 0, &soon, nullptr);
      startVirtual([] {});
      ++posts;
      sem_post(&posted);
    }
    timer_delete(timer);
    awaitState([&] { return taken == posts; });
    _exit(0);
  });
}

}  // namespace
}  // namespace weft::test
