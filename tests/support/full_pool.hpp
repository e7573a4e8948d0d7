#pragma once

#include <functional>

#include "harness.hpp"

namespace weft::test {

/// Runs `body` while `blocking` calls have all the threads that they may. Call it in a fresh
/// process, before the runtime starts.
inline void whileBlockingPoolIsFull(const std::function<void()>& body) {
  configure({.maxBlockingThreads = 1});
  Latch began(1);
  Latch mayEnd(1);
  auto hog = async([&] {
    blocking([&] {
      began.countDown();
      mayEnd.wait();
    });
  });
  began.wait();
  body();
  mayEnd.countDown();
  hog.get();
}

}  // namespace weft::test
