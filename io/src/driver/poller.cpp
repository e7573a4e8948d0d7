#include "poller.hpp"

#include "foreign_descriptor.hpp"
#include "ring.hpp"
#include "sched/src/scheduler/core.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {

Poller::Poller(std::unique_ptr<Ring> ring, const WakeupEvent& unblocker, FileQueue* files)
    : unblocker_(unblocker), files_(files), acceptRing_(std::move(ring)) {
  set_.add(foreignSet_.descriptor(), EPOLLIN, &foreignSet_);
  set_.add(wakeup_.descriptor(), EPOLLIN | EPOLLET, nullptr);
}

Poller& Poller::of(const CoreShared& core) noexcept {
  return static_cast<Poller&>(core.scheduler().core(core.ordinaryIndex()).io());
}

Poller& Poller::ofCaller() noexcept {
  const CriticalSection onOneCarrier;
  const CoreShared* here = Core::current();
  return of(here ? *here : Scheduler::ifStarted()->someCore());
}

bool Poller::ownedByCaller() const noexcept {
  const Core* here = Core::current();
  return here && &of(*here) == this;
}

long Poller::add(int socket, Readiness& readiness) noexcept {
  tsanRelease(&readiness);
  const long result = set_.control(
      EPOLL_CTL_ADD, socket, EPOLLIN | EPOLLOUT | EPOLLPRI | EPOLLRDHUP | EPOLLET, &readiness);
  if (result == 0) interestBegan();
  return result;
}

long Poller::watchOnce(int operation, int descriptor, std::uint32_t events, void* tag) noexcept {
  return foreignSet_.control(operation, descriptor, events | EPOLLONESHOT, tag);
}

std::size_t Poller::collect(EpollSet::Wait wait) noexcept {
  std::size_t woken = 0;
  bool foreignEvents = false;
  for (const epoll_event& event : set_.collect(events_, wait)) {
    if (event.data.ptr == &foreignSet_) {
      foreignEvents = true;
    } else if (auto* readiness = static_cast<Readiness*>(event.data.ptr)) {
      tsanAcquire(readiness);
      if (readiness->notify(event.events)) ++woken;
    }
  }
  if (!foreignEvents) return woken;
  for (const epoll_event& event : foreignSet_.collect(events_, EpollSet::Wait::no)) {
    if (DescriptorWatch::notify(event.data.ptr)) ++woken;
  }
  return woken;
}

void Poller::poll() noexcept {
  WEFT_ASSERT(ownedByCaller());
  if (interests_.load() == 0) return;
  const LockGuard held(collecting_);
  collect(EpollSet::Wait::no);
}

// The unblocker may have collected the wake-up eventfd's edge, but only before this lock was taken,
// and `asleep` was cleared before the eventfd was signalled.
void Poller::sleep(const std::atomic<bool>& asleep) noexcept {
  WEFT_ASSERT(ownedByCaller());
  const LockGuard held(collecting_);
  if (asleep.load()) collect(EpollSet::Wait::forever);
}

void Poller::setStuck(bool stuck) noexcept {
  stuck_.store(stuck);
  if (stuck) unblocker_.signal();
}

std::size_t Poller::takeOver() noexcept {
  raceWindow();
  if (!collecting_.try_lock()) return 0;
  const std::size_t woken = collect(EpollSet::Wait::no);
  collecting_.unlock();
  return woken;
}

}  // namespace weft::detail
