#pragma once

// How fibers wait for a stream's lock without taking an OS thread each.
//
// The lock stays libc's own, so ordinary threads, recursion, fork and fclose need nothing more. A
// fiber only tries it, and parks if that fails. But libc also locks and unlocks streams unseen: on
// ordinary threads, and inside calls such as `fflush(nullptr)` and `error`. No wake-up follows
// those. So a fiber marks the lock while it holds it, as a promise to wake a waiter afterwards.
//
//   holder:  lock; mark; ...; unmark; unlock; FENCE; wake one waiter
//   waiter:  count itself in the parking lot; try the lock; park if it is marked
//
// If the lock is held and unmarked, one waiter becomes the stream's sentry and waits in the kernel,
// where a spare carrier covers it. The others park, since the sentry will be a marked holder. So a
// stream takes at most two OS threads: its holder's and its sentry's.

#include <cstdio>
#include <optional>

#include "sched/internal/hooks_api.hpp"

namespace weft::hooks {

/// Holds the stream's lock through one stdio call. The caller must be a fiber. It does nothing for
/// a null stream, or one that the caller has locked or has promised to lock.
class __attribute__((visibility("hidden"))) StdioGuard {
 public:
  StdioGuard(FILE* stream, const void* caller) noexcept;
  ~StdioGuard();
  StdioGuard(const StdioGuard&) = delete;
  StdioGuard& operator=(const StdioGuard&) = delete;

 private:
  FILE* locked_ = nullptr;
  // A holder that was preempted outside libc would keep ordinary threads waiting, and one that was
  // stopped there by an exit would keep the stream from being flushed. Empty if the call may run
  // the program's own code, which may wait for anything.
  std::optional<detail::CriticalSection> notPreempted_;
};

}  // namespace weft::hooks
