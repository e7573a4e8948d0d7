#pragma once

#include <functional>
#include <weft/thread_dump.hpp>

#include "sched/src/base/for_hooks.hpp"

namespace weft::detail {

class CoreShared;

/// Call it on an ordinary thread. With `first`, it looks at that carrier's running thread before
/// the rest, and leaves out the unstarted threads in other carriers' queues.
ThreadSnapshot takeSnapshot(Stacks stacks, Frames frames, const CoreShared* first = nullptr);

/// Runs work that is too long and too deep for a fiber, without queueing behind `blocking` calls.
/// Rethrows what the work throws.
WEFT_FOR_HOOKS void runOnOrdinaryThread(const std::function<void()>& work);

}  // namespace weft::detail
