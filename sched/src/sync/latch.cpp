#include <stdexcept>
#include <weft/latch.hpp>

#include "waiter.hpp"

namespace weft {

using namespace detail;

Latch::Latch(std::ptrdiff_t count) : count_(count), open_(count == 0) {
  if (count < 0) throw std::invalid_argument("weft: a Latch's count must not be negative");
}

void Latch::countDown() noexcept {
  tsanReleaseIfUninstrumented(this);
  if (count_.fetch_sub(1) != 1) return;
  tsanAcquireIfUninstrumented(this);
  Wakeups wakeups;
  const LockGuard held(lock_);
  open_ = true;
  wakeups.claimAll(waiters_);
}

void Latch::wait() { static_cast<void>(waitFor({})); }

bool Latch::waitFor(Deadline deadline) {
  Waiter waiter(Parker::enterWait());
  UniqueLock held(lock_);
  return open_ || waitIn(waiters_, waiter, held, WaitReason::latch, deadline);
}

}  // namespace weft
