#pragma once

#include "harness.hpp"

namespace weft::test {

/// Tasks for the test clock that take a known time, and count those under way.
class TimedWork {
 public:
  std::function<int()> giving(int value, std::chrono::seconds length) {
    return [this, value, length] {
      work(length);
      return value;
    };
  }

  std::function<int()> failing(const char* message, std::chrono::seconds length) {
    return [this, message, length]() -> int {
      work(length);
      throw std::runtime_error(message);
    };
  }

  /// The seconds since the last call, by which time no task may be under way.
  long lap() {
    EXPECT_EQ(underWay_, 0);
    const auto start = std::exchange(start_, Clock::now());
    return (start_ - start) / 1s;
  }

 private:
  // Being cancelled takes it a second.
  void work(std::chrono::seconds length) {
    ++underWay_;
    const OnDestruction leave([&] {
      if (std::uncaught_exceptions() > 0) this_thread::sleepFor(1s);
      --underWay_;
    });
    this_thread::sleepFor(length);
  }

  Clock::time_point start_ = Clock::now();
  int underWay_ = 0;
};

inline std::string failureOf(const std::function<void()>& call) {
  return messageOf<std::runtime_error>(call);
}

}  // namespace weft::test
