#pragma once

#include <deque>
#include <unordered_map>

#include "thread_sample.hpp"

namespace weft::detail {

/// Sets the `blocker` of each thread that joins, and returns the ids in each cycle of mutexes and
/// joins. The threads' stacks must still be mapped.
std::vector<std::vector<std::uint64_t>> findDeadlocks(std::deque<ThreadSample>& threads);

/// For the id of each blocker, how many threads wait for it, directly or not. It is `SIZE_MAX` for
/// one in a cycle.
std::unordered_map<std::uint64_t, std::size_t> countVictims(
    const std::deque<ThreadSample>& threads);

}  // namespace weft::detail
