// A wait that another thread ends before the waiter has parked.

#include <poll.h>

#include "sched/src/base/kernel.hpp"
#include "support/descriptors.hpp"
#include "support/harness.hpp"

namespace {

thread_local int writeToWhenHeldUp = -1;

}  // namespace

// Holds the carrier for long enough that the unblocker polls for it.
extern "C" [[gnu::visibility("default")]] void weftAtRaceWindow() noexcept {
  if (writeToWhenHeldUp < 0) return;
  weft::detail::systemCall(SYS_write, writeToWhenHeldUp, "x", 1);
  weft::detail::sleepInKernel(std::chrono::milliseconds(20));
}

namespace weft::test {
namespace {

// TSan overlooks the atomics inside `poll`, and could take the wake-up for a race with the freeing
// of the thread.
TEST(EarlyWake, ComesBeforeTheThreadsEndForTsan) {
  if (!underTsan) GTEST_SKIP() << "only TSan can tell";
  for (int round = 0; round < 3; ++round) {
    const Ends ends = pipeEnds();
    auto polled = async([&] {
      pollfd watched{ends.near, POLLIN, 0};
      writeToWhenHeldUp = ends.far;
      const int ready = poll(&watched, 1, -1);
      writeToWhenHeldUp = -1;
      return ready;
    });
    EXPECT_EQ(polled.get(), 1);
  }
}

}  // namespace
}  // namespace weft::test
