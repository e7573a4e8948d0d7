#pragma once

// A signal handler may post a semaphore, wake a futex or close a descriptor, and so wake fibers. If
// it has interrupted the runtime, its own thread may hold the lock that the wake needs, or be half
// way through changing its carrier's run queue. It then leaves the wake to the delay scheduler's
// thread. Asking for that takes neither a lock nor memory.

#include <atomic>

#include "sched/src/base/for_hooks.hpp"

namespace weft::detail {

/// Whether the calling thread is in the runtime's own code: it holds an `AdaptiveLock`, uses its
/// carrier's state, or is a carrier that schedules. A call that is async-signal-safe must then take
/// no lock and wait for no fiber. The scheduler defines it.
[[nodiscard]] WEFT_FOR_HOOKS bool mayHaveInterruptedRuntime() noexcept;

/// A part of a queue of waiters that is never freed. All zeros is its first state.
class DeferredWake {
 public:
  using Wake = void (*)(DeferredWake&) noexcept;

  /// Has the delay scheduler's thread call `wake(*this)` soon. Requests that are made before that
  /// call begins count as one. It is async-signal-safe. The scheduler defines it.
  WEFT_FOR_HOOKS void defer(Wake wake) noexcept;

 private:
  friend class DelayScheduler;

  // Set by whoever queues this, and cleared by the delay scheduler's thread.
  std::atomic<Wake> wake_{nullptr};
  std::atomic<DeferredWake*> nextDeferred_{nullptr};  // Written by whoever queues this.
};

}  // namespace weft::detail
