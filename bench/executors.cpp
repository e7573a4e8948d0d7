// What executors and the test clock cost at scale.

#include <cstdio>
#include <weft/weft.hpp>

#include "tests/support/process_status.hpp"

namespace {

using namespace std::chrono_literals;

double millisecondsOf(auto work) {
  const auto begin = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - begin)
      .count();
}

void waitTogether() {
  auto pool = weft::newVirtualThreadPool();
  for (int i = 0; i < 3000; ++i) pool.submit([] { weft::this_thread::sleepFor(100ms); });
}

void simulateADay() {
  weft::TestClock::run([] {
    auto scheduler = weft::newScheduledThreadPool(1);
    const auto task = scheduler.scheduleAtFixedRate([] {}, 5s, 5s);
    weft::TestClock::advance(24h);
    if (task.stats().runs != 17'280) throw std::logic_error("wrong result");
  });
}

double bytesOfAQueuedTask() {
  constexpr int tasks = 1'000'000;
  weft::Latch gate(1);
  auto pool = weft::newVirtualThreadPool({.maxRunning = 100});
  const long before = weft::test::footprintBytes();
  for (int i = 0; i < tasks; ++i) {
    pool.submit([&gate, i] {
      gate.wait();
      return i;
    });
  }
  const long after = weft::test::footprintBytes();
  if (pool.stats().queued != tasks - 100) throw std::logic_error("wrong result");
  gate.countDown();
  return static_cast<double>(after - before) / tasks;
}

}  // namespace

int main() try {
  std::puts("| Figure | Value |\n|---|--:|");
  std::printf("| 3,000 tasks that each wait 100 ms | %.0f ms |\n", millisecondsOf(waitTogether));
  std::printf("| A day of a 5 s schedule on the test clock | %.0f ms |\n",
              millisecondsOf(simulateADay));
  std::printf("| Each of a million tasks queued under `maxRunning = 100` | %.0f bytes |\n",
              bytesOfAQueuedTask());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
