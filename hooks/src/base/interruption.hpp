#pragma once

// How a cancellation or a time limit reaches code that knows nothing of Weft: its call fails.
//
// A cancellation lasts, and some libraries answer any failure by making the call again. So after a
// few interruptions each further one is followed by a grace period, in which the thread's calls
// work as if it were not cancelled. A retry loop then parks, and still gets what it waits for.

#include <optional>

#include "hook.hpp"

namespace weft::hooks {

/// Whether the calling thread, which must stop, does so because a time limit has passed.
bool stopsForTime() noexcept;

/// Whether the thread has had a call interrupted by its present cancellation or time limit.
bool wasInterrupted() noexcept;

/// The end of the thread's grace period, if it must stop and is in one.
std::optional<Deadline> gracePeriod() noexcept;

/// Counts an interruption of the calling thread, and returns the result for its call: -ETIMEDOUT
/// after a time limit, and otherwise -ECANCELED.
long interrupt() noexcept;

/// Call it where a connection begins. A database driver answers a timeout by trying once more on a
/// new connection, and takes the server for dead if it cannot make one. So the first connection
/// after a timeout starts a grace period.
void allowReconnecting() noexcept;

/// Whether a call should be interrupted even if it would not wait.
inline bool interruptionIsDue() noexcept { return mustStop() && !gracePeriod(); }

/// Calls `wait(deadline)`, a cancellable wait, and lets it go on during a grace period. It and this
/// return -ETIMEDOUT at the deadline. After -ECANCELED the caller must call `interrupt`.
template <class Wait>
long waitWithGrace(Deadline deadline, Wait wait) {
  const std::optional<Deadline> grace = gracePeriod();
  if (!grace) return wait(deadline);
  const Uncancellable untilItEnds;
  if (deadline.when() <= grace->when()) return wait(deadline);
  const long result = wait(*grace);
  return result == -ETIMEDOUT ? -ECANCELED : result;
}

}  // namespace weft::hooks
