#include "kernel_mutex.hpp"

#include <climits>
#include <memory>

#include "contention.hpp"

namespace weft::hooks::kernel_mutex {
namespace {

struct Claim : ListLinks<Claim> {
  explicit Claim(pthread_mutex_t* claimed) noexcept : mutex(claimed) {}

  pthread_mutex_t* mutex;
  unsigned depth = 0;  // How often its owner has locked the mutex.
  Claim* olderOfOwner = nullptr;
};

struct ClaimBucket {
  AdaptiveLock lock;
  IntrusiveList<Claim> claims WEFT_GUARDED_BY(lock);
};

constinit std::array<ClaimBucket, 251> claimBuckets{};
constinit Buckets<256> claimWaiterBuckets{};
constinit ParkingLot claimWaiters(claimWaiterBuckets, WaitReason::standardMutex);
WEFT_THREAD_LOCAL Claim* ownClaims = nullptr;

ClaimBucket& claimsAround(const pthread_mutex_t* mutex) noexcept {
  return claimBuckets[reinterpret_cast<std::uintptr_t>(mutex) / 8 % claimBuckets.size()];
}

Claim*& ownClaimOn(const pthread_mutex_t* mutex) noexcept {
  Claim** link = &ownClaims;
  while (*link && (*link)->mutex != mutex) link = &(*link)->olderOfOwner;
  return *link;
}

template <class Call>
int asCarrier(Call call) noexcept {
  return callAsCarrier([](void* data) { return (*static_cast<Call*>(data))(); }, &call);
}

void dropClaim(Claim*& link) noexcept {
  const std::unique_ptr<Claim> claim(std::exchange(link, link->olderOfOwner));
  ClaimBucket& bucket = claimsAround(claim->mutex);
  {
    const LockGuard held(bucket.lock);
    bucket.claims.remove(*claim);
  }
  claimWaiters.wake(claim->mutex, 1);
  callingFiber()->flags().unpin();
}

// The kernel hands a priority mutex to its waiter only on an unlock, which cannot tell of a death.
void abandonKernelLock(pthread_mutex_t* mutex) noexcept {
  if (!glibc::isRobust(*mutex)) return;
  if (glibc::inheritsPriority(*mutex) && glibc::hasKernelWaiters(*mutex)) {
    asCarrier([mutex] { return libc().pthread_mutex_unlock(mutex); });
  } else {
    glibc::abandonRobustMutex(*mutex);
  }
}

pthread_key_t threadEndKey() noexcept;

// A key's destructor, whose value counts the rounds. It lets the other destructors unlock first.
void abandonClaims(void* roundsLeft) {
  if (const auto left = reinterpret_cast<std::uintptr_t>(roundsLeft); ownClaims && left > 1) {
    pthread_setspecific(threadEndKey(), std::bit_cast<void*>(left - 1));
    return;
  }
  while (ownClaims) {
    abandonKernelLock(ownClaims->mutex);
    dropClaim(ownClaims);
  }
}

pthread_key_t threadEndKey() noexcept {
  static const pthread_key_t key = [] {
    pthread_key_t made = PTHREAD_KEYS_MAX;
    pthread_key_create(&made, abandonClaims);
    return made;
  }();
  return key;
}

bool tryEnter(Claim& claim) noexcept {
  ClaimBucket& bucket = claimsAround(claim.mutex);
  const LockGuard held(bucket.lock);
  for (const Claim* other = bucket.claims.front(); other; other = other->listNext) {
    if (other->mutex == claim.mutex) return false;
  }
  bucket.claims.pushBack(claim);
  return true;
}

// Takes the claim, with `awaitClaim` if another fiber has it, and then the mutex with `lockInLibc`.
template <class AwaitClaim, class LockInLibc>
int claimAndLock(pthread_mutex_t* mutex, AwaitClaim awaitClaim, LockInLibc lockInLibc) noexcept {
  if (!ownClaimOn(mutex)) {
    std::unique_ptr<Claim> claim(new (std::nothrow) Claim(mutex));
    if (!claim) return EAGAIN;
    pthread_setspecific(threadEndKey(),
                        std::bit_cast<void*>(std::uintptr_t{PTHREAD_DESTRUCTOR_ITERATIONS}));
    if (const int failed = tryEnter(*claim) ? 0 : awaitClaim(*claim)) return failed;
    claim->olderOfOwner = ownClaims;
    ownClaims = claim.release();
    callingFiber()->flags().pin();
  }
  const int result = asCarrier(lockInLibc);
  Claim*& claim = ownClaimOn(mutex);
  if (result == 0 || result == EOWNERDEAD) ++claim->depth;
  if (claim->depth == 0) dropClaim(claim);
  return result;
}

}  // namespace

int lock(pthread_mutex_t* mutex, const ClockLimit& limit, const void* caller) noexcept {
  const auto awaitClaim = [&](Claim& claim) {
    std::optional<NoParking> holdsCarrier;
    if (!mayPark(caller)) holdsCarrier.emplace();
    return contend(claimWaiters, mutex, limit, [&] { return tryEnter(claim); });
  };
  return claimAndLock(mutex, awaitClaim, [&] { return lockMutexInLibc(mutex, limit); });
}

int tryLock(pthread_mutex_t* mutex) noexcept {
  return claimAndLock(
      mutex, [](Claim&) { return EBUSY; }, [mutex] { return libc().pthread_mutex_trylock(mutex); });
}

// Without a claim the fiber is not the owner, and libc answers as for any other thread.
int unlock(pthread_mutex_t* mutex) noexcept {
  Claim*& claim = ownClaimOn(mutex);
  if (!claim) return libc().pthread_mutex_unlock(mutex);
  const int result = asCarrier([mutex] { return libc().pthread_mutex_unlock(mutex); });
  if (result == 0 && --claim->depth == 0) dropClaim(claim);
  return result;
}

// libc's wait returns with the mutex locked, though another fiber may have the claim by then. So it
// is given back as it was found, and taken again in the usual order.
int wait(pthread_cond_t* condition, pthread_mutex_t* mutex, const ClockLimit& limit,
         const void* caller) noexcept {
  Claim*& claim = ownClaimOn(mutex);
  if (!claim) return EPERM;
  dropClaim(claim);
  const int result = asCarrier([&] {
    const int waited = waitInLibc(condition, mutex, limit);
    if (waited == 0 || waited == ETIMEDOUT) libc().pthread_mutex_unlock(mutex);
    return waited;
  });
  if (result == EOWNERDEAD) abandonKernelLock(mutex);
  if (const int relocked = lock(mutex, {}, caller)) return relocked;
  return result == EOWNERDEAD ? 0 : result;
}

}  // namespace weft::hooks::kernel_mutex
