#pragma once

// Whether a wait leaves its thread free to change carrier.

#include "hogs.hpp"

namespace weft::test {

enum class Fate { moved, stayed };

// Runs `body` on a virtual thread, and gives it a function to call before it waits. That sets a hog
// on its carrier. `wake` runs once the hog has it, so the thread must move or wait for the hog.
inline Fate fateOf(const std::function<void(Hogs&)>& body, const std::function<void()>& wake) {
  Hogs hogs;
  const auto refusedBefore = runtimeStats().refusedMigrations;
  auto moved = async([&] {
    body(hogs);
    return !hogs.onTakenCarrier();
  });
  awaitState([&] { return hogs.holding(); });
  const std::jthread waker(wake);
  awaitState([&] { return moved.ready() || runtimeStats().refusedMigrations > refusedBefore; });
  hogs.letGo();
  return moved.get() ? Fate::moved : Fate::stayed;
}

inline Fate fateOfWait(const std::function<void()>& wait, const std::function<void()>& wake) {
  return fateOf(
      [&](Hogs& hogs) {
        hogs.takeMyCarrier();
        wait();
      },
      wake);
}

// For a wait that ends by itself.
inline Fate fateOfRepeated(const std::function<void()>& wait) {
  return fateOf(
      [&](Hogs& hogs) {
        hogs.takeMyCarrier();
        while (!hogs.holding()) wait();
      },
      [] {});
}

// `body` gets a function that parks.
inline Fate fateOfBody(const std::function<void(const std::function<void()>&)>& body) {
  Semaphore gate(0);
  return fateOf(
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

// A sanitizer's own code leaves thread-local addresses all over the stack.
class Movable : public Migration {
 protected:
  void SetUp() override {
    if (sanitized) GTEST_SKIP() << "under a sanitizer a thread may stay for no reason of its own";
    Migration::SetUp();
  }
};

}  // namespace weft::test
