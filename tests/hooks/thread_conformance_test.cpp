// Sleeps, locks and their kin.

#include <linux/futex.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <threads.h>

#include "stage.hpp"

namespace weft::test {
namespace {

constexpr timespec invalid{0, 1'000'000'000};
constexpr timespec longAgo{1, 0};

// Two milliseconds from now.
class Soon {
 public:
  explicit Soon(clockid_t clock = CLOCK_REALTIME) : clock_(clock) {
    const auto at = now() + 2ms;
    at_ = {at / 1s, (at % 1s).count()};
  }

  operator const timespec*() const { return &at_; }
  [[nodiscard]] bool passed() const { return now() >= at_.tv_sec * 1s + at_.tv_nsec * 1ns; }

 private:
  [[nodiscard]] std::chrono::nanoseconds now() const {
    timespec time{};
    clock_gettime(clock_, &time);
    return time.tv_sec * 1s + time.tv_nsec * 1ns;
  }

  clockid_t clock_;
  timespec at_{};
};

// Another ordinary thread, which holds something until it is told to let go.
class Holder {
 public:
  Holder(const std::function<void()>& take, const std::function<void()>& give)
      : thread_([=, this] {
          take();
          taken_.countDown();
          told_.wait();
          give();
        }) {
    taken_.wait();
  }

  void letGo() { told_.countDown(); }

 private:
  Latch taken_{1};
  Latch told_{1};
  std::jthread thread_;
};

TEST(Conforms, Sleeps) {
  conforms([](Stage& stage) {
    const timespec length{0, 2'000'000};
    const timespec negative{-1, 0};
    auto lasts = [](auto sleep) {
      const Soon soon(CLOCK_MONOTONIC);
      const auto result = sleep();
      return std::pair(result, soon.passed());
    };
    NOTE(lasts([&] { return nanosleep(&length, nullptr); }));
    NOTE(lasts([&] { return usleep(2000); }));
    NOTE(lasts([&] { return thrd_sleep(&length, nullptr); }));
    for (const clockid_t clock : {CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_BOOTTIME}) {
      NOTE(lasts([&] { return clock_nanosleep(clock, 0, &length, nullptr); }));
      NOTE(lasts([&] { return clock_nanosleep(clock, TIMER_ABSTIME, Soon(clock), nullptr); }));
      NOTE(clock_nanosleep(clock, TIMER_ABSTIME, &longAgo, nullptr));
    }
    NOTE(nanosleep(&invalid, nullptr));
    NOTE(nanosleep(&negative, nullptr));
    NOTE(thrd_sleep(&invalid, nullptr));
    NOTE(clock_nanosleep(CLOCK_THREAD_CPUTIME_ID, 0, &length, nullptr));
    NOTE(sleep(0));
    NOTE(sched_yield());
  });
}

TEST(Conforms, Mutexes) {
  for (const int type : {PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_ERRORCHECK,
                         PTHREAD_MUTEX_ADAPTIVE_NP}) {
    conforms([type](Stage& stage) {
      pthread_mutexattr_t attributes;
      pthread_mutexattr_init(&attributes);
      pthread_mutexattr_settype(&attributes, type);
      pthread_mutex_t mutex;
      pthread_mutex_init(&mutex, &attributes);
      const bool checks = (type == PTHREAD_MUTEX_RECURSIVE || type == PTHREAD_MUTEX_ERRORCHECK);

      Holder holder([&] { pthread_mutex_lock(&mutex); }, [&] { pthread_mutex_unlock(&mutex); });
      NOTE(pthread_mutex_trylock(&mutex));
      const Soon soon;
      NOTE(pthread_mutex_timedlock(&mutex, soon));
      NOTE(soon.passed());
      NOTE(pthread_mutex_timedlock(&mutex, &invalid));
      NOTE(pthread_mutex_timedlock(&mutex, &longAgo));
      if (checks && !underTsan) NOTE(pthread_mutex_unlock(&mutex));
      NOTE_WAITING(holder.letGo(), pthread_mutex_lock(&mutex));
      if (NOTE(pthread_mutex_trylock(&mutex)) == 0) NOTE(pthread_mutex_unlock(&mutex));
      if (NOTE(pthread_mutex_timedlock(&mutex, Soon())) == 0) NOTE(pthread_mutex_unlock(&mutex));
      NOTE(pthread_mutex_clocklock(&mutex, CLOCK_BOOTTIME, &longAgo));
      NOTE(pthread_mutex_unlock(&mutex));
      if (checks && !underTsan) NOTE(pthread_mutex_unlock(&mutex));
      NOTE(pthread_mutex_destroy(&mutex));
    });
  }
}

TEST(Conforms, ARobustMutexWhoseOwnerDied) {
  conforms([](Stage& stage) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_t mutex;
    pthread_mutex_init(&mutex, &attributes);
    std::thread([&] { pthread_mutex_lock(&mutex); }).join();
    NOTE(pthread_mutex_lock(&mutex));
    NOTE(pthread_mutex_consistent(&mutex));
    NOTE(usleep(1000));
    NOTE(pthread_mutex_unlock(&mutex));
    NOTE(pthread_mutex_destroy(&mutex));
    const Ends ends = pipeEnds();
    NOTE_WAITING(put(ends.far, "x"), take(ends.near, 1));
  });
}

TEST(Conforms, ReadersAndWriters) {
  conforms([](Stage& stage) {
    pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
    Holder reader([&] { pthread_rwlock_rdlock(&lock); }, [&] { pthread_rwlock_unlock(&lock); });
    NOTE(pthread_rwlock_trywrlock(&lock));
    NOTE(pthread_rwlock_timedwrlock(&lock, Soon()));
    NOTE(pthread_rwlock_timedwrlock(&lock, &invalid));
    NOTE(pthread_rwlock_tryrdlock(&lock));
    NOTE(pthread_rwlock_unlock(&lock));
    NOTE_WAITING(reader.letGo(), pthread_rwlock_wrlock(&lock));
    NOTE(pthread_rwlock_wrlock(&lock));
    NOTE(pthread_rwlock_rdlock(&lock));
    NOTE(pthread_rwlock_tryrdlock(&lock));
    NOTE(pthread_rwlock_unlock(&lock));

    Holder writer([&] { pthread_rwlock_wrlock(&lock); }, [&] { pthread_rwlock_unlock(&lock); });
    NOTE(pthread_rwlock_clockrdlock(&lock, CLOCK_MONOTONIC, Soon(CLOCK_MONOTONIC)));
    NOTE_WAITING(writer.letGo(), pthread_rwlock_rdlock(&lock));
    NOTE(pthread_rwlock_unlock(&lock));
  });
}

TEST(Conforms, Conditions) {
  for (const clockid_t clock : {CLOCK_REALTIME, CLOCK_MONOTONIC}) {
    conforms([clock](Stage& stage) {
      pthread_condattr_t attributes;
      pthread_condattr_init(&attributes);
      pthread_condattr_setclock(&attributes, clock);
      pthread_cond_t condition;
      pthread_cond_init(&condition, &attributes);
      pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
      auto notify = [&](auto how) {
        pthread_mutex_lock(&mutex);
        how(&condition);
        pthread_mutex_unlock(&mutex);
      };
      if (!underTsan) NOTE(pthread_cond_wait(&condition, &mutex));
      pthread_mutex_lock(&mutex);
      const Soon soon(clock);
      NOTE(pthread_cond_timedwait(&condition, &mutex, soon));
      NOTE(soon.passed());
      NOTE(pthread_cond_timedwait(&condition, &mutex, &invalid));
      NOTE(pthread_cond_clockwait(&condition, &mutex, CLOCK_MONOTONIC, &longAgo));
      NOTE(pthread_cond_clockwait(&condition, &mutex, CLOCK_BOOTTIME, &longAgo));
      NOTE_WAITING(notify(pthread_cond_signal), pthread_cond_wait(&condition, &mutex));
      NOTE_WAITING(notify(pthread_cond_broadcast), pthread_cond_wait(&condition, &mutex));
      NOTE(pthread_mutex_unlock(&mutex));
      NOTE(pthread_cond_destroy(&condition));
      NOTE(pthread_mutex_destroy(&mutex));
    });
  }
}

TEST(Conforms, SemaphoresAndBarriers) {
  for (const int shared : {PTHREAD_PROCESS_PRIVATE, PTHREAD_PROCESS_SHARED}) {
    conforms([shared](Stage& stage) {
      sem_t semaphore;
      sem_init(&semaphore, shared, 1);
      NOTE(sem_wait(&semaphore));
      NOTE(sem_timedwait(&semaphore, Soon()));
      NOTE(sem_timedwait(&semaphore, &invalid));
      NOTE(sem_clockwait(&semaphore, CLOCK_MONOTONIC, &longAgo));
      NOTE_WAITING(sem_post(&semaphore), sem_wait(&semaphore));

      pthread_barrierattr_t attributes;
      pthread_barrierattr_init(&attributes);
      pthread_barrierattr_setpshared(&attributes, shared);
      pthread_barrier_t barrier;
      NOTE(pthread_barrier_init(&barrier, &attributes, 0));
      NOTE(pthread_barrier_init(&barrier, &attributes, 2));
      std::atomic<int> serial = 0;
      auto arrive = [&] { serial += pthread_barrier_wait(&barrier) != 0; };
      NOTE_WAITING(arrive(), (arrive(), 0));
      NOTE(serial.load());
      NOTE(pthread_barrier_destroy(&barrier));
    });
  }
}

TEST(Conforms, Futexes) {
  conforms([](Stage& stage) {
    std::array<std::uint32_t, 2> words{1, 1};
    auto futex = [&](int operation, int value, const void* time = nullptr, unsigned mask = ~0U) {
      return syscall(SYS_futex, &words[0], operation, value, time, &words[1], mask);
    };
    const timespec length{0, 2'000'000};
    NOTE(futex(FUTEX_WAIT, 0));
    NOTE(futex(FUTEX_WAIT_PRIVATE, 1, &length));
    NOTE(futex(FUTEX_WAIT, 1, &invalid));
    NOTE(futex(FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, 1, Soon()));
    NOTE(futex(FUTEX_WAIT_BITSET, 1, nullptr, 0));
    NOTE(futex(FUTEX_WAKE, 1));
    NOTE(syscall(SYS_futex, nullptr, FUTEX_WAIT, 0, nullptr));
    Ints woken;
    auto wake = [&](unsigned mask) {
      woken.push_back(static_cast<int>(futex(FUTEX_WAKE_BITSET, 5, nullptr, mask)));
    };
    NOTE_WAITING(wake(1); wake(6), futex(FUTEX_WAIT_BITSET, 1, nullptr, 2));
    NOTE(woken);
    NOTE_WAITING(futex(FUTEX_CMP_REQUEUE, 1, nullptr, 1), futex(FUTEX_WAIT, 1));
    NOTE(syscall(SYS_dup, -1));
  });
}

TEST(Conforms, Joins) {
  conforms([](Stage& stage) {
    Latch gate(1);
    pthread_t thread{};
    auto body = [](void* own) -> void* {
      static_cast<Latch*>(own)->wait();
      return own;
    };
    pthread_create(&thread, nullptr, body, &gate);
    void* result = nullptr;
    NOTE(pthread_timedjoin_np(thread, &result, Soon()));
    NOTE(pthread_clockjoin_np(thread, &result, CLOCK_BOOTTIME, &longAgo));
    NOTE_WAITING(gate.countDown(), pthread_join(thread, &result));
    NOTE(result == &gate);
  });
}

TEST(Conforms, C11Threads) {
  if (underTsan) GTEST_SKIP() << "TSan does not know these calls";
  conforms([](Stage& stage) {
    mtx_t mutex;
    cnd_t condition;
    mtx_init(&mutex, mtx_timed);
    cnd_init(&condition);
    Holder holder([&] { mtx_lock(&mutex); }, [&] { mtx_unlock(&mutex); });
    NOTE(std::pair(mtx_trylock(&mutex), mtx_timedlock(&mutex, Soon())));
    NOTE_WAITING(holder.letGo(), mtx_lock(&mutex));
    NOTE(cnd_timedwait(&condition, &mutex, Soon()));
    NOTE_WAITING(mtx_lock(&mutex); cnd_signal(&condition);
                 mtx_unlock(&mutex), cnd_wait(&condition, &mutex));
    NOTE(mtx_unlock(&mutex));
    thrd_t thread{};
    int result = 0;
    thrd_create(
        &thread, [](void*) { return 7; }, nullptr);
    NOTE(thrd_join(thread, &result));
    NOTE(result);
  });
}

}  // namespace
}  // namespace weft::test
