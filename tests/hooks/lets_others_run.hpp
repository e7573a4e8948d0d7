#pragma once

#include "support/harness.hpp"

namespace weft::test {

/// Whether a thread that is tied to the caller's carrier gets to run during `call`. On a slow
/// machine it may in any call, as the caller's slice ends.
inline bool letsOthersRun(const std::function<void()>& call) {
  bool ran = false;
  bool ranMeanwhile = false;
  inParallel(1, [&](int) {
    const Pinned pinned;
    for (const int carrier = osThreadId(); !ran;) {
      Semaphore started(0);
      Semaphore gate(0);
      bool here = false;
      const auto other = startVirtual([&] {
        const Pinned tied;
        here = osThreadId() == carrier;
        started.release();
        gate.acquire();
        ran = here;
      });
      started.acquire();
      awaitParked(other);
      gate.release();
      if (here) {
        call();
        ranMeanwhile = ran;
      }
      other.join();
    }
  });
  return ranMeanwhile;
}

/// Whether the caller keeps its carrier all through `call`, while another thread is runnable. The
/// test clock is for its lack of preemption and of slices that end in real time.
inline bool keepsOthersOff(const std::function<void()>& call) {
  bool kept = false;
  simulated([&] {
    bool ran = false;
    const auto other = startVirtual([&] { ran = true; });
    call();
    kept = !ran;
    other.join();
  });
  return kept;
}

/// A short wait may be over before its thread has parked. The watchdog ends a test if it always is.
inline void expectToLetOthersRun(const std::function<void()>& call) {
  while (!letsOthersRun(call)) {
  }
}

}  // namespace weft::test
