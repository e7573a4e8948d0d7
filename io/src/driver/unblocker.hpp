#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "poller.hpp"
#include "sched/src/base/counter.hpp"
#include "wall_clock_watch.hpp"
#include "watcher.hpp"

namespace weft::detail {

/// The thread that does the I/O of stuck carriers: it watches their sets, and wakes the waiting
/// fibers onto other carriers. Its ring also carries the file calls.
class Unblocker {
 public:
  /// Sleeps in epoll if `ring` is null.
  Unblocker(const std::vector<std::unique_ptr<Poller>>& pollers, const WakeupEvent& wakeup,
            std::unique_ptr<Ring> ring, FileQueue& files);

  /// The thread's body.
  [[noreturn]] void run() noexcept;

  /// Has the thread call `job` soon, in place of any that it has yet to call.
  void callSoon(void (*job)() noexcept) noexcept {
    job_.store(job);
    wakeup_.signal();
  }

  /// How many waits it has ended.
  [[nodiscard]] std::uint64_t wakeups() const noexcept { return wakeups_.read(); }

 private:
  const std::vector<std::unique_ptr<Poller>>& pollers_;
  const WakeupEvent& wakeup_;
  WallClockWatch wallClock_;
  // One for each poller, one for the wall clock, and the last for the wake-up eventfd.
  std::vector<Watcher::Watch> watches_;
  std::unique_ptr<Watcher> watcher_;
  Counter wakeups_;
  std::atomic<void (*)() noexcept> job_{nullptr};  // Any thread sets it, and this one takes it.
};

}  // namespace weft::detail
