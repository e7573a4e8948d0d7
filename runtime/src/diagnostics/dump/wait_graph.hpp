#pragma once

#include <deque>

#include "thread_sample.hpp"

namespace weft::detail {

/// Sets the `blocker` of each thread that joins, and returns the ids in each cycle of mutexes and
/// joins. The threads' stacks must still be mapped.
std::vector<std::vector<std::uint64_t>> findDeadlocks(std::deque<ThreadSample>& threads);

}  // namespace weft::detail
