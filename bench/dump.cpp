// A dump of a million parked threads: how long it takes, and the longest that a carrier goes
// without running a thread meanwhile.

#include <iostream>
#include <weft/weft.hpp>

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Millis = std::chrono::duration<double, std::milli>;

constexpr int parked = 1'000'000;

// One thread keeps starting and joining others, which takes every lock that a dump does.
void measure(const char* what, const std::function<std::string()>& work) {
  std::atomic<bool> over = false;
  auto longestPause = weft::async([&] {
    Clock::duration longest{};
    for (auto last = Clock::now(); !over;) {
      weft::startVirtual({.stackSize = 32 << 10}, [] {}).join();
      const auto now = Clock::now();
      longest = std::max(longest, now - std::exchange(last, now));
    }
    return longest;
  });
  const auto begin = Clock::now();
  const std::string text = work();
  const Millis length = Clock::now() - begin;
  over = true;
  std::cout << "| " << what << " | " << length.count() << " | "
            << Millis(longestPause.get()).count() << " | "
            << std::count(text.begin(), text.end(), '\n') << " |" << std::endl;
}

}  // namespace

int main() {
  static weft::Latch arrived(parked);
  static weft::Latch release(1);
  for (int i = 0; i < parked; ++i) {
    weft::startVirtual("worker-" + std::to_string(i), [] {
      arrived.countDown();
      release.wait();
    });
  }
  arrived.wait();

  std::cout << "| Meanwhile | ms | Longest pause, ms | Lines |\n|---|--:|--:|--:|\n";
  measure("Nothing", [] {
    weft::this_thread::sleepFor(2s);
    return "";
  });
  measure("`threadDump`", weft::threadDump);
  measure("`metricsText`", weft::metricsText);
}
