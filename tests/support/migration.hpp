#pragma once

// Whether a wait leaves its thread free to change carrier.

#include "hogs.hpp"

namespace weft::test {

// Runs `body` on a virtual thread, and gives it a function to call before it waits. That sets a hog
// on its carrier. `wake` runs once the hog has it, so the thread must move. If it cannot, the
// watchdog ends the test.
inline void expectToMove(const std::function<void(Hogs&)>& body,
                         const std::function<void()>& wake) {
  Hogs hogs;

  auto moved = async([&] {
    body(hogs);
    return !hogs.onTakenCarrier();
  });
  awaitState([&] { return hogs.holding(); });
  const std::jthread waker(wake);
  EXPECT_TRUE(moved.get());
}

inline void expectToMoveInWait(const std::function<void()>& wait,
                               const std::function<void()>& wake) {
  expectToMove(
      [&](Hogs& hogs) {
        hogs.takeMyCarrier();
        wait();
      },
      wake);
}

// For a wait that ends by itself.
inline void expectToMoveInRepeated(const std::function<void()>& wait) {
  expectToMove(
      [&](Hogs& hogs) {
        hogs.takeMyCarrier();
        while (!hogs.holding()) wait();
      },
      [] {});
}

// `body` gets a function that parks.
inline void expectToMoveInBody(const std::function<void(const std::function<void()>&)>& body) {
  Semaphore gate(0);
  expectToMove(
      [&](Hogs& hogs) {
        body([&] {
          hogs.takeMyCarrier();
          gate.acquire();
        });
      },
      [&] { gate.release(); });
}

class Migration : public testing::Test {
 protected:
  void SetUp() override { SKIP_ON_ONE_CARRIER(); }
};

}  // namespace weft::test
