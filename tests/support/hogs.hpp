#pragma once

#include <deque>

#include "harness.hpp"

namespace weft::test {

/// A pinned thread on each carrier, which on request holds that carrier without ever giving way.
class Hogs {
 public:
  Hogs();
  ~Hogs();
  Hogs(const Hogs&) = delete;
  Hogs& operator=(const Hogs&) = delete;

  /// For a virtual thread: its carrier is taken as soon as it parks. Once only.
  void takeMyCarrier();
  [[nodiscard]] bool holding() const { return holding_; }
  [[nodiscard]] bool onTakenCarrier() const { return osThreadId() == taken_; }
  void letGo() { letGo_ = true; }

 private:
  struct Hog {
    int carrier = 0;
    Semaphore start{0};
    VirtualThread thread;
  };

  std::deque<Hog> hogs_;
  std::atomic<std::size_t> arrived_{0};
  std::atomic<bool> allArrived_{false};
  std::atomic<int> taken_{0};
  std::atomic<bool> holding_{false};
  std::atomic<bool> letGo_{false};
};

}  // namespace weft::test

#define SKIP_ON_ONE_CARRIER() \
  if (weft::runtimeStats().carriers == 1) GTEST_SKIP() << "needs a second carrier"
