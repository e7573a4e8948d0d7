#pragma once

#include <optional>
#include <weft/thread_dump.hpp>

#include "runtime/src/diagnostics/symbols/stack_image.hpp"
#include "runtime/src/task/reclaim_guard.hpp"
#include "sched/src/fiber/parker.hpp"

namespace weft::detail {

/// What a dump has read of one thread. The addresses are only to compare.
struct ThreadSample {
  ThreadInfo info;
  Activity activity = Activity::runnable;
  WaitReason reason{};
  bool endless = false;  // It waits with no deadline.
  const Stack* stack = nullptr;
  std::uint64_t suspendSeq = 0;
  const void* joinAddress = nullptr;
  const void* scopeAddress = nullptr;
};

/// What never changes of a fiber that was found during the reclaim guard.
ThreadSample identify(Fiber& fiber, const ReclaimGuard& reclaimGuard);

/// The stack's owner, if it has one. `image` may be null, and is left empty for a running thread.
std::optional<ThreadSample> sampleThread(const Stack& stack, const ReclaimGuard& reclaimGuard,
                                         StackImage* image);

}  // namespace weft::detail
