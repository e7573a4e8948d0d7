#pragma once

#include <deque>

#include "harness.hpp"

namespace weft::test {

/// Starts a pinned thread on each carrier, and gives each a number from zero up.
std::vector<VirtualThread> startOnEachCarrier(const std::string& name,
                                              const std::function<void(std::size_t)>& body);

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
    std::atomic<int> carrier{0};
    Semaphore start{0};
  };

  std::deque<Hog> hogs_;
  std::vector<VirtualThread> threads_;
  std::atomic<int> taken_{0};
  std::atomic<bool> holding_{false};
  std::atomic<bool> letGo_{false};
};

}  // namespace weft::test

#define SKIP_ON_ONE_CARRIER() \
  if (weft::runtimeStats().carriers == 1) GTEST_SKIP() << "needs a second carrier"
