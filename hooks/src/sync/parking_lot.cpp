#include "parking_lot.hpp"

#include <cstddef>
#include <cstring>

#include "hooks/src/base/hook.hpp"

namespace weft::hooks {
namespace {

constinit std::atomic<ParkingLot*> usedLots{nullptr};
// Written by the threads that fork.
constinit std::atomic<int> forksUnderWay{0};
constinit std::atomic<long> forkingProcess{0};

Sleeper*& linkTo(ParkingLot::Bucket& bucket, const void* address) noexcept
    WEFT_REQUIRES(bucket.lock) {
  Sleeper** link = &bucket.addresses;
  while (*link && (*link)->address != address) link = &(*link)->nextAddress;
  return *link;
}

void unlink(ParkingLot::Bucket& bucket, Sleeper*& link, Sleeper& sleeper) noexcept
    WEFT_REQUIRES(bucket.lock) {
  sleeper.queued = false;
  bucket.sleepers.fetch_sub(1);
  if (link != &sleeper) return link->followers.remove(sleeper);
  link = sleeper.followers.popFront();
  if (link) {
    link->followers = std::exchange(sleeper.followers, {});
    link->nextAddress = sleeper.nextAddress;
  } else {
    link = sleeper.nextAddress;
  }
}

}  // namespace

void ParkingLot::noteFirstUse() noexcept {
  if (used_.exchange(true)) return;
  nextUsed_ = usedLots.load();
  while (!usedLots.compare_exchange_weak(nextUsed_, this)) {
  }
}

// Handlers that were installed before these run first in the child, and may unlock a mutex. So
// while a fork is under way, a waker looks at which process it is in.
void ParkingLot::installForkHandlers() noexcept {
  pthread_atfork(
      [] {
        forkingProcess.store(systemCall(SYS_getpid));
        forksUnderWay.fetch_add(1);
      },
      [] { forksUnderWay.fetch_sub(1); }, emptyAllAfterFork);
}

// The waiters and the holders of the locks have stayed in the parent.
void ParkingLot::emptyAllAfterFork() noexcept {
  forksUnderWay.store(0);
  for (ParkingLot* lot = usedLots.load(); lot; lot = lot->nextUsed_) {
    for (Bucket& bucket : std::span(lot->buckets_, std::size_t{1} << (64 - lot->shift_))) {
      // Writing to them all would cost the child a copy of each page.
      const Bucket empty;
      if (std::memcmp(&bucket, &empty, sizeof empty) != 0) std::construct_at(&bucket);
    }
  }
}

void ParkingLot::add(Bucket& bucket, Sleeper& sleeper) noexcept {
  sleeper.ticket = sleeper.parker.arm(reason_, Cancellable::no);
  sleeper.queued = true;
  Sleeper*& link = linkTo(bucket, sleeper.address);
  if (link && !sleeper.first) return link->followers.pushBack(sleeper);
  sleeper.nextAddress = link ? link->nextAddress : nullptr;
  if (link) {
    sleeper.followers = std::exchange(link->followers, {});
    sleeper.followers.pushFront(*link);
  }
  link = &sleeper;
}

bool ParkingLot::park(Sleeper& sleeper, Deadline deadline) noexcept {
  WEFT_ASSERT(&sleeper.parker == &Parker::current());
  Bucket& bucket = bucketOf(sleeper.address);
  if (sleeper.parker.park(deadline) == WaitOutcome::notified) {
    if (sleeper.starving) bucket.overdue.store(nullptr);
    return true;
  }
  detail::UniqueLock held(bucket.lock);
  if (sleeper.queued) unlink(bucket, linkTo(bucket, sleeper.address), sleeper);
  held.unlock();
  yieldAfterTimeout();
  return false;
}

// A deferred wake has no room to say which address it was for.
void ParkingLot::wakeWholeBucket(DeferredWake& deferred) noexcept {
  static_assert(offsetof(Bucket, deferred) == 0);
 auto& bucket = reinterpret_cast<Bucket&>(deferred);
  IntrusiveList<Sleeper> claimed;
  {
    const detail::LockGuard held(bucket.lock);
    while (Sleeper* sleeper = bucket.addresses) {
      unlink(bucket, bucket.addresses, *sleeper);
      if (sleeper->parker.claim(sleeper->ticket)) claimed.pushBack(*sleeper);
    }
  }
  while (Sleeper* sleeper = claimed.popFront()) sleeper->parker.deliver(Placement::last);
}

int ParkingLot::wakeSlow(Bucket& bucket, const void* address, int maxCount,
                         std::uint32_t mask) noexcept {
  if (forksUnderWay.load() != 0 && systemCall(SYS_getpid) != forkingProcess.load()) return 0;
  if (signalSafe_ == SignalSafe::yes && mayHaveInterruptedRuntime()) [[unlikely]] {
    bucket.deferred.defer(wakeWholeBucket);
    return 0;
  }
  IntrusiveList<Sleeper> claimed;
  int count = 0;
  {
    const detail::LockGuard held(bucket.lock);
    Sleeper*& link = linkTo(bucket, address);
    for (Sleeper* next = link; next && count < maxCount;) {
      Sleeper& sleeper = *next;
      next = next == link ? sleeper.followers.front() : sleeper.listNext;
      if (!(sleeper.mask & mask)) continue;
      unlink(bucket, link, sleeper);
      if (!sleeper.parker.claim(sleeper.ticket)) continue;
      claimed.pushBack(sleeper);
      ++count;
    }
  }

  while (Sleeper* sleeper = claimed.popFront()) {
    if (sleeper->starving) bucket.overdue.store(address);
    sleeper->parker.deliver(count == 1 ? Placement::next : Placement::last);
  }
  return count;
}

}  // namespace weft::hooks
