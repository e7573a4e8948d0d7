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

// Any node below a place has the hash bits that lead there, so a leaf can fill it.
void removeNode(Sleeper*& link) noexcept {
  Sleeper& node = *link;
  Sleeper** toLeaf = &link;
  for (auto* below = &node.queue.subtrees; (*below)[0] || (*below)[1];
       below = &(*toLeaf)->queue.subtrees)
    toLeaf = &(*below)[(*below)[0] ? 0 : 1];
  Sleeper* leaf = std::exchange(*toLeaf, nullptr);
  if (leaf == &node) return;
  leaf->queue.subtrees = node.queue.subtrees;
  link = leaf;
}

// Returns the address's first sleeper after this, if any. If there is none, `link` may have become
// another address's.
Sleeper* unlink(ParkingLot::Bucket& bucket, Sleeper*& link, Sleeper& sleeper) noexcept
    WEFT_REQUIRES(bucket.lock) {
  sleeper.queued = false;
  bucket.sleepers.fetch_sub(1);
  if (link != &sleeper) {
    link->queue.followers.remove(sleeper);
    return link;
  }
  Sleeper* heir = sleeper.queue.followers.popFront();
  if (heir) {
    heir->queue = sleeper.queue;
    link = heir;
  } else {
    removeNode(link);
  }
  sleeper.queue = {};
  return heir;
}

}  // namespace

Sleeper*& ParkingLot::linkTo(Bucket& bucket, const void* address) const noexcept {
  Sleeper** link = &bucket.root;
  for (std::uint64_t path = hashOf(address) << (64 - shift_); *link && (*link)->address != address;
       path <<= 1)
    link = &(*link)->queue.subtrees[path >> 63];
  return *link;
}

// False in the child of a fork, and if the wake had to be left to another thread.
bool ParkingLot::mayWakeNow(Bucket& bucket) const noexcept {
  if (forksUnderWay.load() != 0 && systemCall(SYS_getpid) != forkingProcess.load()) return false;
  if (signalSafe_ == SignalSafe::no || !mayHaveInterruptedRuntime()) [[likely]]
    return true;
  bucket.deferred.defer(wakeWholeBucket);
  return false;
}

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
  sleeper.ticket = sleeper.parker.arm(reason_, Cancellable::no, sleeper.object);
  sleeper.queued = true;
  sleeper.arrival = bucket.arrivals++;
  Sleeper*& link = linkTo(bucket, sleeper.address);
  if (link && !sleeper.first) return link->queue.followers.pushBack(sleeper);
  if (link) {
    sleeper.queue = std::exchange(link->queue, {});
    sleeper.queue.followers.pushFront(*link);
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
    while (Sleeper* sleeper = bucket.root) {
      unlink(bucket, bucket.root, *sleeper);
      if (sleeper->parker.claim(sleeper->ticket)) claimed.pushBack(*sleeper);
    }
  }
  while (Sleeper* sleeper = claimed.popFront()) sleeper->parker.deliver(Placement::last);
}

int ParkingLot::wakeSlow(Bucket& bucket, const void* address, int maxCount,
                         std::uint32_t mask) noexcept {
  if (!mayWakeNow(bucket)) return 0;
  IntrusiveList<Sleeper> claimed;
  int count = 0;
  {
    const detail::LockGuard held(bucket.lock);
    Sleeper*& link = linkTo(bucket, address);
    for (Sleeper* next = link; next && count < maxCount;) {
      Sleeper& sleeper = *next;
      next = next == link ? sleeper.queue.followers.front() : sleeper.listNext;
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

bool ParkingLot::startRelay(const void* address) noexcept {
  Bucket& bucket = bucketOf(address);
  if (bucket.sleepers.load() == 0 || !mayWakeNow(bucket)) return false;
  detail::UniqueLock held(bucket.lock);
  Sleeper*& link = linkTo(bucket, address);
  if (!link) return false;
  link->queue.owedBefore = bucket.arrivals;
  if (!link->queue.relaying) wakeNextInRelay(bucket, link, held);
  return true;
}

void ParkingLot::wakeNextInRelay(Bucket& bucket, Sleeper*& link,
                                 detail::UniqueLock& held) noexcept {
  for (Sleeper* next = link; next;) {
    Sleeper& sleeper = *next;
    sleeper.queue.relaying = sleeper.arrival < sleeper.queue.owedBefore;
    if (!sleeper.queue.relaying) break;
    next = unlink(bucket, link, sleeper);
    if (!sleeper.parker.claim(sleeper.ticket)) continue;
    held.unlock();
    return sleeper.parker.deliver(Placement::last);
  }
  held.unlock();
}

// The sleeper whose turn it is stays first in the queue.
void ParkingLot::awaitTurn(Sleeper& sleeper) noexcept {
  WEFT_ASSERT(!sleeper.first);
  bool first = false;
  // The analysis cannot see that `join` holds the bucket's lock while this runs.
  const auto noteIfFirst = [&]() WEFT_NO_THREAD_SAFETY_ANALYSIS {
    first = !linkTo(bucketOf(sleeper.address), sleeper.address);
    return true;
  };
  static_cast<void>(join(sleeper, noteIfFirst));
  sleeper.parker.park(first ? Deadline(Clock::time_point()) : Deadline());
}

void ParkingLot::endTurn(Sleeper& sleeper) noexcept {
  Bucket& bucket = bucketOf(sleeper.address);
  detail::UniqueLock held(bucket.lock);
  Sleeper* next = unlink(bucket, linkTo(bucket, sleeper.address), sleeper);
  held.unlock();
  if (next && next->parker.claim(next->ticket)) next->parker.deliver(Placement::last);
}

}  // namespace weft::hooks
