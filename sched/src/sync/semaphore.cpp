#include <stdexcept>
#include <weft/semaphore.hpp>

#include "waiter.hpp"

namespace weft {

using namespace detail;

Semaphore::Semaphore(std::ptrdiff_t permits) : permits_(permits) {
  if (permits < 0) throw std::invalid_argument("weft: a Semaphore's permits must not be negative");
}

void Semaphore::acquire() { static_cast<void>(tryAcquireFor({})); }

bool Semaphore::tryAcquireFor(Deadline deadline) {
  Waiter waiter(Parker::enterWait());
  UniqueLock held(lock_);
  if (permits_ == 0) return waitIn(waiters_, waiter, held, WaitReason::semaphore, deadline);
  --permits_;
  return true;
}

// A permit goes straight to a waiter, so there are none in stock for a newcomer to overtake with.
void Semaphore::release() noexcept {
  Wakeups wakeups;
  const LockGuard held(lock_);
  if (!wakeups.claimOne(waiters_) && permits_ < PTRDIFF_MAX) ++permits_;
}

}  // namespace weft
