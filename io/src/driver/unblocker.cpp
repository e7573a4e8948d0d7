#include "unblocker.hpp"

#include "ring.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {

Unblocker::Unblocker(const std::vector<std::unique_ptr<Poller>>& pollers, const Doorbell& doorbell,
                     std::unique_ptr<Ring> ring, FileQueue& files)
    : pollers_(pollers), doorbell_(doorbell) {
  for (const auto& poller : pollers) watches_.emplace_back(poller->descriptor());
  watches_.emplace_back(doorbell.descriptor());
  watcher_ =
      ring ? Watcher::onRing(std::move(ring), watches_.size(), files) : Watcher::onEpoll(watches_);
}

// A watch on a carrier that has come unstuck is left to fire once, and is then not renewed.
void Unblocker::run() noexcept {
  for (;;) {
    if (Watcher::Watch& bell = watches_.back(); !bell.armed) {
      doorbell_.reset();
      watcher_->arm(bell);
    }
    for (std::size_t i = 0; i < pollers_.size(); ++i) {
      if (!pollers_[i]->stuck()) continue;
      const WakeBatch batch;
      wakeups_.add(pollers_[i]->takeOver());
      if (!watches_[i].armed) watcher_->arm(watches_[i]);
    }
    watcher_->wait();
  }
}

}  // namespace weft::detail
