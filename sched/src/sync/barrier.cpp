#include <stdexcept>
#include <weft/barrier.hpp>

#include "waiter.hpp"

namespace weft {

using namespace detail;

Barrier::Barrier(std::ptrdiff_t parties) : parties_(parties) {
  if (parties < 1) throw std::invalid_argument("weft: a Barrier needs at least one party");
}

bool Barrier::arriveAndWait() {
  Waiter waiter(Parker::enterWait());
  Wakeups wakeups;
  UniqueLock held(lock_);
  if (++arrived_ >= parties_) {
    completeRound(wakeups);
    return true;
  }
  const std::size_t round = round_;
  try {
    waitIn(waiters_, waiter, held, WaitReason::barrier);
  } catch (const Cancelled&) {
    held.lock();
    if (round_ != round) return false;  // It was counted. The next wait will throw.
    --arrived_;
    throw;
  }
  return waiter.served;
}

void Barrier::leave() {
  Wakeups wakeups;
  UniqueLock held(lock_);
  if (parties_ == 0) {
    held.unlock();  // The message is allocated.
    throw std::logic_error("weft: more threads left a Barrier than it had");
  }
  if (arrived_ < --parties_) return;
  if (Waiter* chosen = wakeups.claimOne(waiters_)) chosen->served = true;
  completeRound(wakeups);
}

void Barrier::completeRound(Wakeups& wakeups) noexcept {
  arrived_ = 0;
  ++round_;
  wakeups.claimAll(waiters_);
}

}  // namespace weft
