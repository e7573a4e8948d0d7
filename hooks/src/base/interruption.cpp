#include "interruption.hpp"

#include <utility>

namespace weft::hooks {
namespace {

// Code that is giving up may well make a few more calls, such as to say goodbye to its peer.
constexpr int maxPromptInterruptions = 8;
// The grace periods double from 1 ms to 64 ms. That is how often a retry loop wakes, and also how
// long it may take to see that it should stop.
constexpr int maxGraceDoublings = 6;
// A guess at a handshake with authentication in one region. A retry overruns its limit by this.
constexpr std::chrono::milliseconds timeToReconnect{100};

// What one cancellation or time limit has done to the thread's calls.
struct Interruptions {
  Clock::time_point graceEnd{};
  std::uint16_t limitsBefore = 0;
  std::uint8_t count = 0;
  bool reconnected = false;
};

WEFT_THREAD_LOCAL Interruptions threadInterruptions;

Interruptions& presentInterruptions() noexcept {
  const Parker& self = Parker::current();
  const std::uint16_t limitsBefore = self.cancelState().endedLimits();
  if (threadInterruptions.limitsBefore != limitsBefore && !self.cancelled()) {
    threadInterruptions = {.limitsBefore = limitsBefore};
  }
  return threadInterruptions;
}

}  // namespace

bool stopsForTime() noexcept { return Parker::current().stopReason() == CancelReason::timeQuota; }

bool wasInterrupted() noexcept { return presentInterruptions().count != 0; }

std::optional<Deadline> gracePeriod() noexcept {
  if (!mustStop()) return std::nullopt;
  const Deadline end = presentInterruptions().graceEnd;
  return end.passed() ? std::nullopt : std::optional(end);
}

long interrupt() noexcept {
  Interruptions& past = presentInterruptions();
  const int doublings = past.count - maxPromptInterruptions;
  if (doublings < maxGraceDoublings) ++past.count;
  if (doublings >= 0) past.graceEnd = Clock::now() + std::chrono::milliseconds(1 << doublings);
  return stopsForTime() ? -ETIMEDOUT : -ECANCELED;
}

void allowReconnecting() noexcept {
  if (!mustStop() || !stopsForTime() || !wasInterrupted()) return;
  Interruptions& past = presentInterruptions();
  if (!std::exchange(past.reconnected, true)) past.graceEnd = Clock::now() + timeToReconnect;
}

}  // namespace weft::hooks
