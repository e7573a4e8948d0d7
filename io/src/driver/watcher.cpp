#include "watcher.hpp"

#include <poll.h>

#include <array>
#include <bit>
#include <vector>

#include "epoll_set.hpp"
#include "file_queue.hpp"
#include "ring.hpp"
#include "sched/src/base/fatal.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {
namespace {

class RingWatcher final : public Watcher {
 public:
  RingWatcher(std::unique_ptr<Ring> ring, std::size_t watches, FileQueue& files)
      : ring_(std::move(ring)),
        watches_(static_cast<unsigned>(watches)),
        files_(files),
        polled_(watches + 1) {}

  // The ring has an entry for every watch.
  void arm(Watch& watch) noexcept override {
    io_uring_sqe* request = io_uring_get_sqe(ring_->get());
    io_uring_prep_poll_add(request, watch.descriptor, POLLIN);
    io_uring_sqe_set_data(request, static_cast<RingRequest*>(&watch));
    watch.armed = true;
  }

  void wait() noexcept override {
    files_.fill(*ring_, watches_);
    const int result = io_uring_submit_and_wait(ring_->get(), 1);
    if (result == -EAGAIN || result == -ENOMEM) {
      waitWithoutTheRing();
    } else if (result < 0 && result != -EINTR && result != -EBUSY) {
      fatal("io_uring_enter failed; has the program closed one of Weft's descriptors?");
    }
    const WakeBatch batch;
    ring_->reap([](void* request, int outcome) {
      if (request) static_cast<RingRequest*>(request)->complete(outcome);
    });
  }

 private:
  // The kernel is short of memory. File calls go to the pool, and watches are polled for this once.
  // Only the ring can take a cancel, and no event tells when it has memory again.
  void waitWithoutTheRing() noexcept {
    polled_.assign(1, {ring_->get()->ring_fd, POLLIN, 0});
    ring_->withdraw([this](const io_uring_sqe& entry) {
      if (entry.opcode == IORING_OP_POLL_ADD) polled_.push_back({entry.fd, POLLIN, 0});
      if (auto* request = std::bit_cast<RingRequest*>(entry.user_data)) request->complete(-EAGAIN);
    });
    timespec pause{0, 10'000'000};
    systemCall(SYS_ppoll, polled_.data(), polled_.size(),
               files_.requeueCancels() ? &pause : nullptr, nullptr, 0);
  }

  std::unique_ptr<Ring> ring_;
  unsigned watches_;
  FileQueue& files_;
  std::vector<pollfd> polled_;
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
    std::array<epoll_event, 64> buffer{};
    for (const epoll_event& event : set_.collect(buffer, EpollSet::Wait::forever)) {
      static_cast<Watch*>(event.data.ptr)->armed = false;
    }
  }

 private:
  EpollSet set_;
};

}  // namespace

std::unique_ptr<Watcher> Watcher::onRing(std::unique_ptr<Ring> ring, std::size_t watches,
                                         FileQueue& files) {
  return std::make_unique<RingWatcher>(std::move(ring), watches, files);
}

std::unique_ptr<Watcher> Watcher::onEpoll(std::span<Watch> watches) {
  return std::make_unique<EpollWatcher>(watches);
}

}  // namespace weft::detail
