#pragma once

#include <optional>
#include <weft/thread_dump.hpp>

#include "runtime/src/diagnostics/symbols/stack_image.hpp"
#include "runtime/src/task/reclaim_guard.hpp"
#include "sched/src/fiber/parker.hpp"

namespace weft::detail {

/// What a dump has read of one thread. The addresses are only to compare.
struct Sighting {
  ThreadInfo info;
  Activity activity = Activity::runnable;
  WaitReason reason{};
  bool endless = false;  // It waits with no deadline.
  const Stack* stack = nullptr;
  std::uint64_t stamp = 0;
  const void* joinAddress = nullptr;
  const void* scopeAddress = nullptr;
};

/// What never changes of a fiber that was found during the reprieve.
Sighting identify(Fiber& fiber, const Reprieve& reprieve);

/// The stack's owner, if it has one. `image` may be null, and is left empty for a running thread.
std::optional<Sighting> sight(const Stack& stack, const Reprieve& reprieve, StackImage* image);

}  // namespace weft::detail
