#include "parking_lot.hpp"

#include <cstring>

#include "hook.hpp"

namespace weft::hooks {
namespace {

constinit std::atomic<ParkingLot*> usedLots{nullptr};

Sleeper*& linkTo(ParkingLot::Bucket& bucket, const void* address) noexcept {
  Sleeper** link = &bucket.addresses;
  while (*link && (*link)->address != address) link = &(*link)->nextAddress;
  return *link;
}

void unlink(ParkingLot::Bucket& bucket, Sleeper*& link, Sleeper& sleeper) noexcept {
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

// Keeps a handler from interrupting the holder of a bucket's lock. Carriers take no such signals.
class SignalsHeld {
 public:
  explicit SignalsHeld(bool wanted) noexcept : held_(wanted && !Fiber::current()) {
    const std::uint64_t all = ~std::uint64_t{0};
    if (held_) systemCall(SYS_rt_sigprocmask, SIG_BLOCK, &all, &before_, sizeof all);
  }
  ~SignalsHeld() {
    if (held_) systemCall(SYS_rt_sigprocmask, SIG_SETMASK, &before_, nullptr, sizeof before_);
  }
  SignalsHeld(const SignalsHeld&) = delete;
  SignalsHeld& operator=(const SignalsHeld&) = delete;

 private:
  bool held_;
  std::uint64_t before_ = 0;
};

}  // namespace

void ParkingLot::noteFirstUse() noexcept {
  if (used_.exchange(true)) return;
  nextUsed_ = usedLots.load();
  while (!usedLots.compare_exchange_weak(nextUsed_, this)) {
  }
  if (!nextUsed_) pthread_atfork(nullptr, nullptr, emptyAllAfterFork);
}

// The waiters and the holders of the locks have stayed in the parent.
void ParkingLot::emptyAllAfterFork() noexcept {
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
  if (sleeper.parker.park(deadline) == WaitOutcome::notified) return true;
  Bucket& bucket = bucketOf(sleeper.address);
  std::unique_lock held(bucket.lock);
  if (sleeper.queued) unlink(bucket, linkTo(bucket, sleeper.address), sleeper);
  held.unlock();
  giveWayAfterNothing();
  return false;
}

int ParkingLot::wakeSlow(Bucket& bucket, const void* address, int most,
                         std::uint32_t mask) noexcept {
  IntrusiveList<Sleeper> claimed;
  int count = 0;
  {
    const SignalsHeld noHandler(signalSafe_ == SignalSafe::yes);
    const std::lock_guard held(bucket.lock);
    Sleeper*& link = linkTo(bucket, address);
    for (Sleeper* next = link; next && count < most;) {
      Sleeper& sleeper = *next;
      next = next == link ? sleeper.followers.front() : sleeper.listNext;
      if (!(sleeper.mask & mask)) continue;
      unlink(bucket, link, sleeper);
      if (!sleeper.parker.claim(sleeper.ticket)) continue;
      claimed.pushBack(sleeper);
      ++count;
    }
  }
  // A claimed sleeper cannot leave, and so keeps its object alive.
  while (Sleeper* sleeper = claimed.popFront()) {
    sleeper->served = sleeper->take && sleeper->take(sleeper->context);
    sleeper->parker.deliver(count == 1 ? Placement::next : Placement::last);
  }
  return count;
}

}  // namespace weft::hooks
