// What an item costs with N of them and with ten times as many. The goal is at most twice as much.
// Arguments choose the cases whose names contain them.

#include <pthread.h>
#include <semaphore.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <deque>
#include <future>
#include <mutex>
#include <semaphore>
#include <shared_mutex>
#include <span>
#include <vector>
#include <weft/weft.hpp>

#include "on_threads.hpp"

namespace {

using namespace std::chrono_literals;
using bench::onThreads;
using weft::this_thread::sleepFor;

// `count` threads wait, and when all have begun to, another lets them go one by one.
void releaseInTurn(int count, auto wait, auto release) {
  weft::Latch arrived(count);
  onThreads(count + 1, [&](int i) {
    if (i < count) return arrived.countDown(), wait(i);
    arrived.wait();
    for (int each = 0; each < count; ++each) release(each), weft::this_thread::yield();
  });
}

void oneCountingSemaphore(int count) {
  std::counting_semaphore<> permits(0);
  releaseInTurn(
      count, [&](int) { permits.acquire(); }, [&](int) { permits.release(); });
}

void oneSemaphoreAsALimit(int count) {
  std::counting_semaphore<> permits(100);
  onThreads(count, [&](int) { permits.acquire(), sleepFor(100us), permits.release(); });
}

void ownAtomicFlags(int count) {
  std::vector<std::atomic<bool>> flags(count);
  releaseInTurn(
      count, [&](int i) { flags[i].wait(false); },
      [&](int i) { flags[i] = true, flags[i].notify_one(); });
}

void ownFutures(int count) {
  std::vector<std::promise<void>> promises(count);
  releaseInTurn(
      count, [&](int i) { promises[i].get_future().wait(); },
      [&](int i) { promises[i].set_value(); });
}

void ownConditions(int count) {
  struct Flag {
    std::mutex mutex;
    std::condition_variable changed;
    bool set = false;
  };
  std::vector<Flag> flags(count);
  releaseInTurn(
      count,
      [&](int i) {
        std::unique_lock held(flags[i].mutex);
        flags[i].changed.wait(held, [&] { return flags[i].set; });
      },
      [&](int i) {
        const std::lock_guard held(flags[i].mutex);
        flags[i].set = true;
        flags[i].changed.notify_one();
      });
}

template <class Mutex>
void contendedLocks(int count) {
  std::vector<Mutex> locks(count);
  onThreads(2 * count, [&](int i) {
    for (int round = 0; round < 3; ++round) {
      const std::lock_guard held(locks[i / 2]);
      sleepFor(1ms);
    }
  });
}

void oneSpinLock(int count) {
  pthread_spinlock_t lock;
  pthread_spin_init(&lock, PTHREAD_PROCESS_PRIVATE);
  onThreads(count,
            [&](int) { pthread_spin_lock(&lock), sleepFor(1us), pthread_spin_unlock(&lock); });
}

std::vector<weft::Executor> makeTenants(int count, weft::ExecutorOptions options) {
  std::vector<weft::Executor> tenants;
  tenants.reserve(count);
  for (int i = 0; i < count; ++i) {
    options.weight = 1 + i % 5;
    tenants.push_back(weft::newVirtualThreadPool(options));
  }
  return tenants;
}

void tenantsWithQueuedTasks(int count) {
  auto tenants = makeTenants(count, {});
  weft::Latch submitted(1);
  for (int round = 0; round < 5; ++round) {
    for (weft::Executor& tenant : tenants) tenant.submit([&] { submitted.wait(); });
  }
  submitted.countDown();
}

void tenantsWithWaitingSubmitters(int count) {
  auto tenants = makeTenants(count, {.maxQueued = 1});
  onThreads(count, [&](int i) {
    for (int round = 0; round < 5; ++round) tenants[i].submitWhenRoom([] { sleepFor(1us); });
  });
}

void tenantsWithPinnedThreads(int count) {
  auto tenants = makeTenants(count, {});
  weft::Latch done(count);
  for (weft::Executor& tenant : tenants) {
    tenant.submit([&] {
      weft::startVirtual([&] {
        const weft::Pinned pinned;
        for (int round = 0; round < 10; ++round) weft::this_thread::yield();
        done.countDown();
      });
    });
  }
  done.wait();
}

void tenantsInMetrics(int count) {
  std::vector<weft::Executor> tenants;
  tenants.reserve(count);
  for (int i = 0; i < count; ++i)
    tenants.push_back(weft::newVirtualThreadPool({.name = std::to_string(i), .weight = 1}));
  static_cast<void>(weft::metricsText());
}

void tasksWithKeys(int count) {
  auto pool = weft::newVirtualThreadPool({.maxRunning = 1});
  weft::Latch submitted(1);
  for (int i = 0; i < 2 * count; ++i)
    pool.submit({.key = std::to_string(i % count)}, [&] { submitted.wait(); });
  submitted.countDown();
}

void periodicJobs(int count) {
  auto scheduler = weft::newScheduledThreadPool(4);
  for (int i = 0; i < count; ++i) scheduler.scheduleAtFixedRate([] {}, 1h, 1h);
}

void cancelledChildren(int count) {
  weft::Scope scope;
  weft::Latch started(count);
  for (int i = 0; i < count; ++i) scope.fork([&] { started.countDown(), sleepFor(1h); });
  started.wait();
}

void futuresInWhenAll(int count) {
  std::vector<weft::Future<int>> futures;
  futures.reserve(count);
  for (int i = 0; i < count; ++i) futures.push_back(weft::async([i] { return i; }));
  weft::whenAll(std::move(futures)).get();
}

void callersOfAPool(int count) {
  weft::ResourcePool<int> pool({.size = static_cast<std::size_t>(count / 10)}, [] { return 0; });
  onThreads(count, [&](int) {
    const auto lease = pool.acquire({});
    sleepFor(1us);
  });
}

// No resource is ready until all are being made.
void callersOfAPoolThatFills(int count) {
  weft::Latch allBegun(count);
  weft::ResourcePool<int> pool({.size = static_cast<std::size_t>(count)}, [&] {
    allBegun.countDown();
    allBegun.wait();
    return 0;
  });
  onThreads(count, [&](int) { const auto lease = pool.acquire({}); });
}

void callersOfARateLimiter(int count) {
  weft::RateLimiter limiter(500'000, 1);
  onThreads(count, [&](int) { limiter.acquire(); });
}

struct Case {
  std::string_view name;
  int count;
  void (*run)(int count);
};

constexpr std::array cases{
    Case{"Threads on one `std::counting_semaphore`", 3000, oneCountingSemaphore},
    Case{"Threads that it limits to 100 at once", 3000, oneSemaphoreAsALimit},
    Case{"Threads, each on its own `std::atomic<bool>`", 3000, ownAtomicFlags},
    Case{"Threads, each on its own `std::future`", 20'000, ownFutures},
    Case{"Threads, each on its own `std::condition_variable`", 20'000, ownConditions},
    Case{"Contended `std::mutex`es, held across a sleep", 20'000, contendedLocks<std::mutex>},
    Case{"Contended `std::shared_mutex`es", 20'000, contendedLocks<std::shared_mutex>},
    Case{"Contended `weft::Mutex`es", 20'000, contendedLocks<weft::Mutex>},
    Case{"Threads on a `pthread_spinlock_t`, held across a sleep", 2000, oneSpinLock},
    Case{"Tenants with five tasks each, under the process's `maxRunning`", 1000,
         tenantsWithQueuedTasks},
    Case{"Tenants with a submitter that waits for room", 1000, tenantsWithWaitingSubmitters},
    Case{"Tenants with a pinned thread", 1000, tenantsWithPinnedThreads},
    Case{"Tenants in `metricsText`", 1000, tenantsInMetrics},
    Case{"Tasks that replace others by key", 10'000, tasksWithKeys},
    Case{"Periodic jobs", 10'000, periodicJobs},
    Case{"Children of a scope that is cancelled", 3000, cancelledChildren},
    Case{"Futures in `whenAll`", 10'000, futuresInWhenAll},
    Case{"Callers of a `ResourcePool`, ten for each resource", 3000, callersOfAPool},
    Case{"Callers of a `ResourcePool` that makes a resource for each", 2000,
         callersOfAPoolThatFills},
    Case{"Callers of a `RateLimiter`", 3000, callersOfARateLimiter},
};

double microsecondsEach(const Case& chosen, int count) {
  const auto began = std::chrono::steady_clock::now();
  weft::async([&] { chosen.run(count); }).get();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - began)
             .count() /
         count;
}

}  // namespace

int main(int argc, char** argv) {
  weft::configure({.maxRunning = 32, .maxQueueDelay = 1h});
  const std::span filters(argv + 1, argc - 1);
  std::puts("| Items | N | µs each at N | At 10 N | Ratio |\n|---|--:|--:|--:|--:|");
  for (const Case& each : cases) {
    const auto matches = [&](const char* filter) {
      return each.name.find(filter) != std::string_view::npos;
    };
    if (!filters.empty() && std::ranges::none_of(filters, matches)) continue;
    microsecondsEach(each, 10 * each.count);  // So that both sizes find their stacks made.
    const double large = microsecondsEach(each, 10 * each.count);
    const double small = microsecondsEach(each, each.count);
    std::printf("| %s | %d | %.2f | %.2f | %.2f |\n", each.name.data(), each.count, small, large,
                large / small);
    std::fflush(stdout);
  }
}
