#include "poller.hpp"

#include "ring.hpp"
#include "sched/src/carrier.hpp"

namespace weft::detail {

Poller::Poller(std::unique_ptr<Ring> ring, const Doorbell& unblocker)
    : unblocker_(unblocker), batch_(std::move(ring)) {
  set_.add(doorbell_.descriptor(), EPOLLIN | EPOLLET, nullptr);
}

Poller& Poller::of(const Carrier& carrier) noexcept { return static_cast<Poller&>(carrier.io()); }

long Poller::perform(const Transfer& transfer) noexcept {
  if (const Fiber* fiber = Fiber::current()) {
    Poller& poller = of(fiber->carrier());
    if (poller.hasCompany_ && (!poller.batch_.empty() || fiber->carrier().hasRunnable())) {
      return poller.batch_.join(transfer);
    }
  }
  return transfer.callDirectly();
}

long Poller::add(int socket, Readiness& readiness) noexcept {
  tsanRelease(&readiness);
  const long result = set_.control(
      EPOLL_CTL_ADD, socket, EPOLLIN | EPOLLOUT | EPOLLPRI | EPOLLRDHUP | EPOLLET, &readiness);
  if (result == 0) sockets_.fetch_add(1);
  return result;
}

std::size_t Poller::collect(EpollSet::Wait wait) noexcept {
  std::size_t woken = 0;
  for (const epoll_event& event : set_.collect(events_, wait)) {
    auto* readiness = static_cast<Readiness*>(event.data.ptr);
    if (!readiness) continue;
    tsanAcquire(readiness);
    if (readiness->notify(event.events)) ++woken;
  }
  return woken;
}

void Poller::noteCompany(std::size_t woken) noexcept {
  if (woken > 1) hasCompany_ = batch_.usable();
}

bool Poller::flush() noexcept {
  const std::size_t calls = batch_.flush();
  if (calls != 0) hasCompany_ = calls > 1 && batch_.usable();
  return calls != 0;
}

void Poller::poll() noexcept {
  if (sockets_.load() == 0) return;
  const std::lock_guard held(collecting_);
  noteCompany(collect(EpollSet::Wait::no));
}

// The unblocker may have collected the doorbell's edge, but only before this lock was taken, and
// `asleep` was cleared before the bell rang.
void Poller::sleep(const std::atomic<bool>& asleep) noexcept {
  const std::lock_guard held(collecting_);
  if (asleep.load()) noteCompany(collect(EpollSet::Wait::forever));
}

void Poller::setStuck(bool stuck) noexcept {
  stuck_.store(stuck);
  if (stuck) unblocker_.ring();
}

std::size_t Poller::takeOver() noexcept {
  const std::size_t calls = batch_.takeOver();
  const std::unique_lock held(collecting_, std::try_to_lock);
  return calls + (held ? collect(EpollSet::Wait::no) : 0);
}

}  // namespace weft::detail
