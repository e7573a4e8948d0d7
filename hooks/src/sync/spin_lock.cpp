// An unlock is a plain store, perhaps by another process, and wakes nobody. So one fiber polls the
// lock, and the others wait for their turn to.

#include "hooks/src/base/hook.hpp"
#include "parking_lot.hpp"

namespace weft::hooks {
namespace {

constinit Buckets<256> spinLockBuckets{};
constinit ParkingLot spinLockWaiters(spinLockBuckets, WaitReason::spinLock);

// Its holder may be parked.
bool pollSpinLock(pthread_spinlock_t* lock, std::uint64_t tries) noexcept {
  for (; tries != 0; --tries, yieldFiber()) {
    if (libc().pthread_spin_trylock(lock) == 0) return true;
  }
  return false;
}

}  // namespace

WEFT_HOOK int pthread_spin_lock(pthread_spinlock_t* lock) noexcept {
  if (!mayPark(WEFT_CALLER)) return libc().pthread_spin_lock(lock);
  // A pinned fiber takes no turn, since its carrier may be blocked until another has had the lock.
  if (pollSpinLock(lock, Parker::current().flags().pinned() ? UINT64_MAX : 4)) return 0;
  Sleeper sleeper(const_cast<int*>(lock));
  spinLockWaiters.awaitTurn(sleeper);
  pollSpinLock(lock, UINT64_MAX);
  spinLockWaiters.endTurn(sleeper);
  return 0;
}

}  // namespace weft::hooks
