#include "unblocker.hpp"

#include "ring.hpp"
#include "sched/src/process/os_thread.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {

Unblocker::Unblocker(const std::vector<std::unique_ptr<Poller>>& pollers, const WakeupEvent& wakeup,
                     std::unique_ptr<Ring> ring, FileQueue& files)
    : pollers_(pollers), wakeup_(wakeup) {
  for (const auto& poller : pollers) watches_.emplace_back(poller->descriptor());
  watches_.emplace_back(wallClock_.descriptor());
  watches_.emplace_back(wakeup.descriptor());
  watcher_ =
      ring ? Watcher::onRing(std::move(ring), watches_.size(), files) : Watcher::onEpoll(watches_);
}

// A watch on a carrier that has come unstuck is left to fire once, and is then not renewed.
void Unblocker::run() noexcept {
  // The kernel first tries a write on the thread that submits it. Its signal is for the caller.
  changeSignalMask(SIG_BLOCK, writeSignals);
  for (;;) {
    if (Watcher::Watch& wakeupWatch = watches_.back(); !wakeupWatch.armed) {
      wakeup_.reset();
      watcher_->arm(wakeupWatch);
    }
    if (const auto job = job_.exchange(nullptr)) job();
    if (Watcher::Watch& clockWatch = watches_[pollers_.size()]; !clockWatch.armed) {
      wallClock_.reset();
      watcher_->arm(clockWatch);
      Scheduler::ifStarted()->delay().wake();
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
