// Fairness, latency and quotas between tenants, on two carriers.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <weft/weft.hpp>

#include "sched/src/base/kernel.hpp"
#include "tests/support/process_status.hpp"

namespace {

using namespace std::chrono_literals;
using weft::Clock;
using Milliseconds = std::chrono::duration<double, std::milli>;

void burn() {
  for (const auto end = Clock::now() + 100us; Clock::now() < end;) {
  }
}

// Counts rounds of work, with a checkpoint after each.
auto burning(std::atomic<long>& rounds) {
  return [&rounds] {
    for (;; weft::this_thread::checkpoint(), ++rounds) burn();
  };
}

void printSpread(const char* what, std::vector<Clock::duration> times) {
  std::sort(times.begin(), times.end());
  auto at = [&](std::size_t percent) {
    return Milliseconds(times[(times.size() - 1) * percent / 100]).count();
  };
  std::printf("| %s | median %.2f ms, p99 %.2f ms, worst %.2f ms |\n", what, at(50), at(99),
              at(100));
}

void shares(int lightThreads, int heavyThreads, bool pinned, const char* remark = "") {
  std::atomic<long> light = 0;
  std::atomic<long> heavy = 0;
  auto one = weft::newVirtualThreadPool({.weight = 1});
  auto three = weft::newVirtualThreadPool({.weight = 3});
  for (int i = 0; i < lightThreads; ++i) {
    one.submit([&] {
      const auto pin = pinned ? std::make_unique<weft::Pinned>() : nullptr;
      burning(light)();
    });
  }
  for (int i = 0; i < heavyThreads; ++i) three.submit(burning(heavy));
  weft::this_thread::sleepFor(2s);
  std::printf("| Work done with weights 1:3, by %d%s and %d threads%s | 1:%.2f |\n", lightThreads,
              pinned ? " pinned" : "", heavyThreads, remark,
              static_cast<double>(heavy) / static_cast<double>(light));
  one.shutdownNow();
  three.shutdownNow();
}

void sharesWithoutCheckpoints() {
  std::atomic<bool> done = false;
  std::array<std::atomic<long>, 2> rounds{};
  auto one = weft::newVirtualThreadPool({.weight = 1});
  auto three = weft::newVirtualThreadPool({.weight = 3});
  for (int i = 0; i < 8; ++i) {
    (i % 2 == 0 ? one : three).submit([&, i] {
      for (; !done; ++rounds[i % 2]) burn();
    });
  }
  weft::this_thread::sleepFor(4s);
  std::printf(
      "| Work done with weights 1:3, by 4 and 4 threads that have no checkpoint | 1:%.2f |\n",
      static_cast<double>(rounds[1]) / static_cast<double>(rounds[0]));
  done = true;
}

// The tenant with the pinned threads is always the furthest behind, and can use only one carrier.
void sharesBesideATiedTenant() {
  std::atomic<long> unused = 0;
  auto tied = weft::newVirtualThreadPool({.weight = 100});
  tied.submit([&] {
    const weft::Pinned pinned;
    for (const auto carrier = weft::detail::osThreadId();;) {
      weft::Promise<bool> sameCarrier;
      auto answer = sameCarrier.future();
      tied.submit([&, carrier, sameCarrier = std::move(sameCarrier)]() mutable {
        const weft::Pinned too;
        sameCarrier.setValue(weft::detail::osThreadId() == carrier);
        if (weft::detail::osThreadId() == carrier) burning(unused)();
      });
      if (answer.get()) burning(unused)();
    }
  });
  shares(4, 4, false, ", beside a tenant tied to one carrier");
  tied.shutdownNow();
}

void besideAFlood() {
  std::atomic<long> rounds = 0;
  auto flood = weft::newVirtualThreadPool({.weight = 1});
  auto other = weft::newVirtualThreadPool({.weight = 1});
  for (int i = 0; i < 1000; ++i) flood.submit(burning(rounds));

  std::vector<Clock::duration> times;
  for (int i = 0; i < 2000; ++i, weft::this_thread::sleepFor(1ms)) {
    const auto submitted = Clock::now();
    times.push_back(other.submit(Clock::now).get() - submitted);
  }
  printSpread("A short task's start, beside another tenant's 1,000 busy threads", times);

  auto runaway = [] {
    while (weft::this_thread::keepGoing()) {
    }
  };
  std::vector<Clock::duration> overCpu;
  times.clear();
  for (int i = 0; i < 100; ++i) {
    auto timed = other.submit({.timeQuota = 20ms}, runaway);
    timed.get();
    times.push_back(timed.times()->queued + timed.times()->running - 20ms);
    auto metered = other.submit({.cpuQuota = 10ms}, runaway);
    metered.get();
    overCpu.push_back(metered.times()->cpu - 10ms);
  }
  printSpread("A runaway's end after its time quota, beside the same", times);
  printSpread("Its CPU time beyond its CPU quota", overCpu);
  flood.shutdownNow();
}

void aThousandTenants() {
  constexpr int tenantCount = 1000;
  constexpr int tasksEach = 100;
  std::vector<weft::Executor> tenants;
  tenants.reserve(tenantCount);
  for (int i = 0; i < tenantCount; ++i)
    tenants.push_back(weft::newVirtualThreadPool({.maxRunning = 4, .weight = 1}));
  for (int i = 0; i < tasksEach; ++i) {
    for (auto& tenant : tenants) tenant.submit(weft::this_thread::yield);
  }
  const long threads = weft::test::osThreadCount() - 1;
  tenants.clear();
  std::printf("| OS threads besides main for 1,000 busy tenants | %ld |\n", threads);
}

}  // namespace

int main() {
  weft::configure({.carriers = 2});
  std::puts("| Figure | Value |\n|---|--:|");
  shares(4, 4, false);
  shares(200, 2, false);
  shares(200, 2, true);
  sharesWithoutCheckpoints();
  sharesBesideATiedTenant();
  besideAFlood();
  aThousandTenants();
}
