#include <stdexcept>
#include <weft/wait_group.hpp>

#include "waiter.hpp"

namespace weft {

using namespace detail;

void WaitGroup::add(std::ptrdiff_t amount) {
  Wakeups wakeups;
  UniqueLock held(lock_);
  std::ptrdiff_t count = 0;
  if (__builtin_add_overflow(count_, amount, &count) || count < 0) {
    held.unlock();  // The message is allocated.
    throw std::logic_error("weft: a WaitGroup got more done() than add()");
  }
  count_ = count;
  if (count_ == 0) wakeups.claimAll(waiters_);
}

bool WaitGroup::waitFor(Deadline deadline) {
  Waiter waiter(Parker::enterWait());
  UniqueLock held(lock_);
  return count_ == 0 || waitIn(waiters_, waiter, held, WaitReason::waitGroup, deadline);
}

}  // namespace weft
