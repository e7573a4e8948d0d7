#pragma once

#include <deque>

#include "thread_sample.hpp"

namespace weft::detail {

/// Puts the notes of virtual threads into their samples, and names the blocker of each thread that
/// waits for a lock or for an OS thread. Adds a sample of each ordinary thread that has a note or
/// is such a blocker.
void findLockHolders(std::deque<ThreadSample>& threads);

}  // namespace weft::detail
