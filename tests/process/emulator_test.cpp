// Under qemu-user. It cannot run a test's program again, so these fork before the runtime starts.

#include <csignal>

#include "support/harness.hpp"

namespace weft::test {
namespace {

[[gnu::noinline]] int recurse(int depth) {
  std::array<volatile char, 512> frame{};
  return depth == 0 ? 0 : recurse(depth - 1) + frame[0];
}

void overflowAmongOthers() {
  for (int i = 0; i < 200; ++i) awaitParked(startVirtual([] { this_thread::sleepFor(1h); }));
  startVirtual("deep", [] { recurse(-1); }).join();
}

TEST(Emulator, StacksAreGuardedWhateverBecomesOfTheAdvice) {
  GTEST_FLAG_SET(death_test_style, "fast");
  EXPECT_EXIT(overflowAmongOthers(), testing::KilledBySignal(SIGSEGV),
              "\"deep\" overflowed its stack");
}

}  // namespace
}  // namespace weft::test
