#include "poller.hpp"

#include <cstddef>

#include "foreign_descriptor.hpp"
#include "ring.hpp"
#include "sched/src/scheduler/core.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {

namespace {

// Set in the tag of a `ForeignDescriptor`, and clear in that of a `Readiness`.
constexpr std::uintptr_t foreignBit = 1;

bool notifyOf(const epoll_event& event) noexcept {
  auto* tag = static_cast<std::byte*>(event.data.ptr);
  if (reinterpret_cast<std::uintptr_t>(tag) & foreignBit)
    return DescriptorWatch::notify(*reinterpret_cast<ForeignDescriptor*>(tag - foreignBit),
                                   event.events);
  auto* readiness = static_cast<Readiness*>(event.data.ptr);
  if (!readiness) return false;  // The wake-up eventfd.
  tsanAcquire(readiness);
  return readiness->notify(event.events);
}

}  // namespace

Poller::Poller(std::unique_ptr<Ring> ring, const WakeupEvent& unblocker, FileQueue* files)
    : unblocker_(unblocker), files_(files), acceptRing_(std::move(ring)) {
  set_.add(nestedSet_.descriptor(), EPOLLIN, &nestedSet_);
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
  const long result = DescriptorWatch::addOwnSocket(socket, *this, readiness);
  if (result == 0) interestBegan();
  return result;
}

void Poller::remove(int socket) noexcept {
  set_.control(EPOLL_CTL_DEL, socket, 0, nullptr);
  interestEnded();
}

long Poller::watchEdges(int operation, int socket, Readiness& readiness) noexcept {
  tsanRelease(&readiness);
  return set_.control(operation, socket, EPOLLIN | EPOLLOUT | EPOLLPRI | EPOLLRDHUP | EPOLLET,
                      &readiness);
}

long Poller::watchOnce(Set set, int operation, int descriptor, std::uint32_t events,
                       ForeignDescriptor& record) noexcept {
  void* tag = reinterpret_cast<std::byte*>(&record) + foreignBit;
  return (set == Set::main ? set_ : nestedSet_)
      .control(operation, descriptor, events | EPOLLONESHOT, tag);
}

std::size_t Poller::collect(EpollSet::Wait wait) noexcept {
  std::size_t woken = 0;
  bool nestedEvents = false;
  for (const epoll_event& event : set_.collect(events_, wait)) {
    if (event.data.ptr == &nestedSet_) {
      nestedEvents = true;
    } else if (notifyOf(event)) {
      ++woken;
    }
  }
  if (!nestedEvents) return woken;
  for (const epoll_event& event : nestedSet_.collect(events_, EpollSet::Wait::no)) {
    if (notifyOf(event)) ++woken;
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
