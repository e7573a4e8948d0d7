#pragma once

#include "sched/src/base/adaptive_lock.hpp"
#include "task.hpp"

namespace weft::detail {

/// Cancels the `count` tasks of a list that `held` guards. That runs their stop callbacks, so the
/// lock is released for each. Rotating the list once reaches them all, whatever leaves it
/// meanwhile.
template <class Member>
void cancelEach(IntrusiveList<Member>& tasks, std::size_t count, CancelReason reason,
                UniqueLock& held) noexcept WEFT_REQUIRES(held) {
  for (; count > 0 && !tasks.empty(); --count) {
    Member& task = *tasks.popFront();
    tasks.pushBack(task);
    task.retain();
    held.unlock();
    task.cancel(reason);
    task.release();
    held.lock();
  }
}

}  // namespace weft::detail
