#include "readiness.hpp"

#include <sys/epoll.h>

#include "sched/src/process/lifecycle.hpp"
#include "sched/src/sync/waiter.hpp"

namespace weft::detail {
namespace {

constexpr std::uint32_t failures = EPOLLERR | EPOLLHUP;
constexpr std::uint32_t unusual = failures | EPOLLPRI | EPOLLRDHUP;

constinit AdaptiveLock sparesLock;
constinit Readiness* spares WEFT_GUARDED_BY(sparesLock) = nullptr;

}  // namespace

Readiness::Handle Readiness::make() {
  UniqueLock held(sparesLock);
  if (!spares) {
    held.unlock();
    return Handle(new Readiness);
  }
  Handle reused(std::exchange(spares, spares->nextSpare_));
  reused->sawUnusual_.store(false);
  return reused;
}

void Readiness::Recycle::operator()(Readiness* readiness) const noexcept {
  if (lifecycle::inForkedChild()) return;  // The lock's holder may have stayed in the parent.
  const LockGuard held(sparesLock);
  readiness->nextSpare_ = std::exchange(spares, readiness);
}

bool Readiness::wait(Direction direction, std::uint64_t seen, Deadline deadline) {
  raceWindow();
  Waiter waiter(Parker::current());
  UniqueLock held(lock_);
  return edges(direction) != seen ||
         waitIn(side(direction).waiters, waiter, held, WaitReason::socket, deadline);
}

bool Readiness::observe(std::uint64_t seen, ReadObserver& observer) noexcept {
  raceWindow();
  const LockGuard held(lock_);
  WEFT_ASSERT(!observer_);
  if (edges(Direction::read) != seen) return false;
  observer_ = &observer;
  return true;
}

void Readiness::forgetObserver() noexcept {
  const LockGuard held(lock_);
  observer_ = nullptr;
}

void Readiness::wakeOne(Side& side, Wakeups& wakeups) noexcept {
  wakeups.claimOne(side.waiters);
  // Relaxed, since waking the thread that reads it orders the two.
  side.othersWait.store(!side.waiters.empty(), std::memory_order_relaxed);
}

// Whoever has begun to wait since the last wake-up has found nothing after that edge.
void Readiness::passOn(Direction direction) noexcept {
  if (!side(direction).othersWait.load(std::memory_order_relaxed)) return;
  Wakeups wakeups;
  const LockGuard held(lock_);
  wakeOne(side(direction), wakeups);
}

bool Readiness::notify(std::uint32_t events) noexcept {
  Wakeups wakeups;
  bool woke = false;
  auto edge = [&](Side& which) {
    // Release, for `sawUnusual_`.
    which.edges.store(which.edges.load() + 1, std::memory_order_release);
    woke = woke || !which.waiters.empty();
    if (events & unusual) {
      wakeups.claimAll(which.waiters);
    } else {
      wakeOne(which, wakeups);
    }
  };
  UniqueLock held(lock_);
  if (events & unusual) sawUnusual_.store(true);
  if (events & (EPOLLIN | unusual)) edge(side(Direction::read));
  if (events & (EPOLLOUT | failures)) edge(side(Direction::write));
  ReadObserver* observer =
      events & (EPOLLIN | unusual) ? std::exchange(observer_, nullptr) : nullptr;
  if (!observer || !observer->claimStart()) return woke;
  held.unlock();
  observer->allowStart();
  return true;
}

}  // namespace weft::detail
