#pragma once

#include <optional>
#include <weft/thread_dump.hpp>

#include "runtime/src/diagnostics/symbols/stack_image.hpp"
#include "runtime/src/task/reclaim_guard.hpp"
#include "sched/src/fiber/parker.hpp"
#include "sched/src/fiber/wait_note.hpp"

namespace weft::detail {

/// The thread that has a lock or is joined, by whichever of its ids that records.
struct Holder {
  bool operator==(const Holder&) const = default;

  std::uint64_t id = 0;
  pid_t threadId = 0;
};

/// What a dump has read of one thread. The addresses are only to compare.
struct ThreadSample {
  ThreadInfo info;
  Activity activity = Activity::runnable;
  WaitReason reason{};
  bool endless = false;  // It waits with no deadline.
  Holder holder{};
  std::optional<NotedWait> note{};
  pid_t threadId = 0;            // As glibc's locks record it. Zero if it cannot be read.
  const Stack* stack = nullptr;  // Null for an ordinary thread.
  std::uint64_t suspendSeq = 0;
  const void* joinAddress = nullptr;
  const void* scopeAddress = nullptr;
};

/// Reads the holder from the awaited object, which may have been freed.
Holder holderOf(WaitReason reason, const void* awaited) noexcept;

/// Makes the note the thread's wait.
void applyNote(const NotedWait& note, ThreadSample& thread) noexcept;

/// What never changes of a fiber that was found during the reclaim guard.
ThreadSample identify(Fiber& fiber, const ReclaimGuard& reclaimGuard);

/// The stack's owner, if it has one. `image` may be null, and is left empty for a running thread.
std::optional<ThreadSample> sampleThread(const Stack& stack, const ReclaimGuard& reclaimGuard,
                                         StackImage* image);

}  // namespace weft::detail
