#include "spin.hpp"

#include <algorithm>

#include "sched/src/scheduler/core.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {
namespace {

// The pauses between tries double, so that a spinner leaves the holder its cache line. They begin
// short, unless this carrier spun a moment ago: two carriers that alternate lose more to moving the
// line than one does by standing back.
constexpr int minPause = 2;
constexpr int maxPause = 64;
constexpr int maxFirstPause = 512;
constexpr std::chrono::microseconds aMomentAgo{2};
// Spins fail when holders are parked. Each failure in a row doubles the number that are left out.
constexpr int maxFailures = 8;

}  // namespace

bool spinToTake(bool (*take)(void*) noexcept, void* lock) noexcept {
  const CriticalSection onOneCarrier;
  Core* here = Core::current();
  if (here && here->scheduler().carrierCount() == 1) return false;
  Core::LastSpin ofThread;
  Core::LastSpin& last = here ? here->lastSpin() : ofThread;
  if (last.toSkip > 0) {
    --last.toSkip;
    return false;
  }
  const RealTime began = RealClock::now();
  const bool again = last.failures == 0 && began - last.ended < aMomentAgo + 2 * last.length;
  last.firstPause = again ? std::min(2 * last.firstPause, maxFirstPause) : minPause;

  bool won = false;
  for (int pause = last.firstPause; !won && pause <= std::max(maxPause, 4 * last.firstPause);
       pause *= 2) {
    for (int i = 0; i < pause; ++i) relaxCpu();
    won = take(lock);
  }
  last.ended = RealClock::now();
  last.length = last.ended - began;
  last.failures = won ? 0 : std::min(last.failures + 1, maxFailures);
  last.toSkip = (1 << last.failures) / 4;
  return won;
}

}  // namespace weft::detail
