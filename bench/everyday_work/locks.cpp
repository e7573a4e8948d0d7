// Locks, semaphores and barriers.

#include <semaphore.h>

#include <atomic>
#include <barrier>
#include <mutex>
#include <shared_mutex>
#include <vector>
#include <weft/barrier.hpp>
#include <weft/mutex.hpp>
#include <weft/semaphore.hpp>
#include <weft/shared_mutex.hpp>

#include "workload.hpp"

namespace everyday {
namespace {

template <class Mutex>
Timing count(long rounds, int threads) {
  Mutex mutex;
  long counted = 0;
  const Timing timing = repeat(threads, rounds, [&](int, long) {
    const std::lock_guard held(mutex);
    ++counted;
  });
  check(counted == timing.operations, "the mutex excludes");
  return timing;
}

template <class SharedMutex>
Timing readMostly(long rounds, int threads) {
  constexpr long roundsPerWrite = 20;
  SharedMutex mutex;
  std::vector<long> twins(2);
  return repeat(threads, rounds, [&](int thread, long round) {
    if ((round + thread) % roundsPerWrite == 0) {
      const std::lock_guard held(mutex);
      for (long& twin : twins) ++twin;
    } else {
      const std::shared_lock held(mutex);
      check(twins[0] == twins[1], "no reader sees half of a write");
    }
  });
}

class PosixSemaphore {
 public:
  explicit PosixSemaphore(unsigned permits) { sem_init(&semaphore_, 0, permits); }
  void acquire() { check(sem_wait(&semaphore_) == 0, "sem_wait"); }
  void release() { sem_post(&semaphore_); }

 private:
  sem_t semaphore_{};
};

class AtomicSemaphore {
 public:
  explicit AtomicSemaphore(int permits) : permits_(permits) {}
  // For one thread at a time.
  void acquire() {
    permits_.wait(0);
    --permits_;
  }
  void release() {
    ++permits_;
    permits_.notify_one();
  }

 private:
  std::atomic<int> permits_;
};

// Two threads take turns.
template <class Semaphore>
Timing takeTurns(long rounds, int pairs) {
  struct Pair {
    Semaphore ping{0};
    Semaphore pong{0};
    long answered = 0;
  };
  std::vector<Pair> all(pairs);
  return repeatInPairs(
      pairs, rounds,
      [&](int pair, long round) {
        all[pair].ping.release();
        all[pair].pong.acquire();
        check(all[pair].answered == round + 1, "the turns alternate");
      },
      [&](int pair, long) {
        all[pair].ping.acquire();
        ++all[pair].answered;
        all[pair].pong.release();
      });
}

void arrive(std::barrier<>& barrier) { barrier.arrive_and_wait(); }
void arrive(weft::Barrier& barrier) { barrier.arriveAndWait(); }

template <class Barrier>
Timing meet(long rounds, int threads) {
  Barrier barrier(threads);
  std::atomic<long> arrived = 0;
  return repeat(threads, rounds, [&](int, long round) {
    ++arrived;
    arrive(barrier);
    check(arrived >= (round + 1) * threads, "nobody passes the barrier early");
  });
}

}  // namespace

void addLocks() {
  add("mutex/1", "std", with(count<std::mutex>, 1));
  add("mutex/1", "weft", with(count<weft::Mutex>, 1));
  for (const int threads : {4, 64}) {
    add(named("mutex", threads), "std", with(count<std::mutex>, threads), 1.0);
    add(named("mutex", threads), "weft", with(count<weft::Mutex>, threads), 1.0);
  }
  for (const int threads : {4, 64}) {
    add(named("shared-mutex", threads), "std", with(readMostly<std::shared_mutex>, threads), 0.5);
    add(named("shared-mutex", threads), "weft", with(readMostly<weft::SharedMutex>, threads), 0.5);
  }
  for (const int pairs : {1, 64}) {
    add(named("turns", pairs), "libc", with(takeTurns<PosixSemaphore>, pairs));
    add(named("turns", pairs), "std", with(takeTurns<AtomicSemaphore>, pairs));
    add(named("turns", pairs), "weft", with(takeTurns<weft::Semaphore>, pairs));
  }
  add("barrier/64", "std", with(meet<std::barrier<>>, 64));
  add("barrier/64", "weft", with(meet<weft::Barrier>, 64));
}

}  // namespace everyday
