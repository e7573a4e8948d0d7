#pragma once

#include <set>

#include "support/harness.hpp"

namespace weft::test {

/// Fails the test if there is none.
inline StackFrame frameOf(const std::vector<StackFrame>& stack, const std::string& function) {
  std::string all;
  for (const StackFrame& frame : stack) {
    if (frame.function.find(function) != std::string::npos) return frame;
    all += frame.function + '\n';
  }
  ADD_FAILURE() << "no frame of " << function << " in:\n" << all;
  return {};
}

/// Until there are this many threads, and all are parked.
inline void awaitRest(std::size_t count) {
  awaitState([count] {
    std::size_t parked = 0;
    for (const StackGroup& group : snapshotThreads(Stacks::none).groups) {
      if (group.activity != Activity::waiting) return false;
      parked += group.threads.size();
    }
    return parked == count;
  });
}

inline const StackGroup& groupOf(const ThreadSnapshot& snapshot, const std::string& name) {
  for (const StackGroup& group : snapshot.groups) {
    for (const ThreadInfo& thread : group.threads) {
      if (thread.name == name) return group;
    }
  }
  throw std::runtime_error("the dump has no thread " + name);
}

[[gnu::noinline]] inline void computeUntil(std::atomic<bool>& begun, const std::atomic<bool>& end) {
  const NoParking holdsCarrier;
  begun = true;
  while (!end) {
  }
}

/// Lets `hog` hold the carrier of a pinned thread, which then becomes runnable.
inline void stallOnce(const std::function<void(std::atomic<bool>& begun)>& hog) {
  std::atomic<bool> begun = false;
  Latch gate(1);
  std::atomic<int> home = 0;
  const auto tied = startVirtual("tied", [&] {
    const Pinned here;
    home = osThreadId();
    gate.wait();
  });
  awaitParked(tied);
  const std::jthread waker([&] {
    awaitState([&] { return begun.load(); });
    gate.countDown();
  });
  while (!begun) {
    startVirtual("hog", [&] {
      const NoParking holdsCarrier;
      if (osThreadId() == home) hog(begun);
    }).join();
  }
  tied.join();
}

}  // namespace weft::test
