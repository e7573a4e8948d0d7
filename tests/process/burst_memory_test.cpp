// Memory comes back after a burst. The watchdog ends a test in which it does not.

#include <memory>

#include "support/harness.hpp"
#include "support/process_status.hpp"

namespace weft::test {
namespace {

// `fill` must take over 40 MB, of which `drain` must give back most.
void expectMemoryBack(const std::function<void()>& fill, const std::function<void()>& drain) {
  const long before = footprintBytes();
  fill();
  const auto keepsTheTopOfTheHeapInUse = std::make_unique<std::string>(100'000, 'x');
  const long taken = footprintBytes() - before;
  EXPECT_GT(taken, 40'000'000);
  drain();
  while (footprintBytes() - before > taken / 4) this_thread::sleepFor(20ms);
}

TEST(BurstMemory, ComesBackFromAChannelThatStillHasAnItem) {
  SKIP_IF_SANITIZED();
  inFreshProcess([] {
    constexpr int count = 200'000;
    async([] {}).get();
    Channel<std::string> channel(SIZE_MAX);
    expectMemoryBack(
        [&] {
          for (int i = 0; i < count; ++i) channel.send(std::string(200, 'x'));
        },
        [&] {
          for (int i = 1; i < count; ++i) channel.receive();
        });
  });
}

TEST(BurstMemory, ComesBackFromQueuedTasks) {
  SKIP_IF_SANITIZED();
  inFreshProcess([] {
    auto pool = newVirtualThreadPool({.maxRunning = 1});
    Latch gate(1);
    pool.submit([&] { gate.wait(); });
    expectMemoryBack(
        [&] {
          for (int i = 0; i < 120'000; ++i) pool.submit([] {});
        },
        [&] { gate.countDown(); });
  });
}

}  // namespace
}  // namespace weft::test
