#include "watcher.hpp"

#include <poll.h>

#include <array>

#include "epoll_set.hpp"
#include "ring.hpp"
#include "sched/src/fatal.hpp"

namespace weft::detail {
namespace {

class RingWatcher final : public Watcher {
 public:
  explicit RingWatcher(std::unique_ptr<Ring> ring) noexcept : ring_(std::move(ring)) {}

  // The ring has an entry for every watch.
  void arm(Watch& watch) noexcept override {
    io_uring_sqe* request = io_uring_get_sqe(ring_->get());
    io_uring_prep_poll_add(request, watch.descriptor, POLLIN);
    io_uring_sqe_set_data(request, &watch);
    watch.armed = true;
  }

  // Requests that the kernel had no memory for stay in the queue for the next call.
  void wait() noexcept override {
    const int result = io_uring_submit_and_wait(ring_->get(), 1);
    if (result < 0 && result != -EINTR && result != -EAGAIN && result != -ENOMEM) {
      fatal("io_uring_enter failed; has the program closed one of Weft's descriptors?");
    }
    ring_->reap([](void* watch, int) { static_cast<Watch*>(watch)->armed = false; });
  }

 private:
  std::unique_ptr<Ring> ring_;
};

class EpollWatcher final : public Watcher {
 public:
  explicit EpollWatcher(std::span<Watch> watches) {
    for (Watch& watch : watches) set_.add(watch.descriptor, EPOLLONESHOT, &watch);
  }

  void arm(Watch& watch) noexcept override {
    set_.control(EPOLL_CTL_MOD, watch.descriptor, EPOLLIN | EPOLLONESHOT, &watch);
    watch.armed = true;
  }

  void wait() noexcept override {
    std::array<epoll_event, 64> room{};
    for (const epoll_event& event : set_.collect(room, EpollSet::Wait::forever)) {
      static_cast<Watch*>(event.data.ptr)->armed = false;
    }
  }

 private:
  EpollSet set_;
};

}  // namespace

std::unique_ptr<Watcher> Watcher::onRing(std::unique_ptr<Ring> ring) {
  return std::make_unique<RingWatcher>(std::move(ring));
}

std::unique_ptr<Watcher> Watcher::onEpoll(std::span<Watch> watches) {
  return std::make_unique<EpollWatcher>(watches);
}

}  // namespace weft::detail
