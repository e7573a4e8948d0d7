#pragma once

#include "sched/src/stack/stack_pool.hpp"

namespace weft::detail {

/// LeakSanitizer does not look at fibers' stacks and contexts, and would report all that only they
/// refer to. The exiting thread calls this when the fibers have stopped. It does nothing in a
/// program without that sanitizer.
void showStacksToLeakSanitizer(StackPool& stacks);

}  // namespace weft::detail
