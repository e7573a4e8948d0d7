#pragma once

#include <atomic>
#include <span>

#include "sched/src/base/adaptive_lock.hpp"
#include "sched/src/fiber/fiber_list.hpp"

namespace weft::detail {

/// A carrier's unbounded queue of runnable fibers, open to any thread.
class InjectQueue {
 public:
  /// The size is a hint, unless a fence orders it with the push.
  [[nodiscard]] std::size_t size() const noexcept { return size_.load(std::memory_order_relaxed); }

  [[gnu::noinline]] void push(const FiberList& fibers) noexcept {
    const LockGuard held(lock_);
    fibers_.append(fibers);
    size_.store(fibers_.size(), std::memory_order_relaxed);
  }

  /// Moves the oldest fibers into `out`, and returns the part that it filled.
  std::span<Fiber*> take(std::span<Fiber*> out) noexcept {
    if (size() == 0) return {};
    const LockGuard held(lock_);
    out = out.first(std::min(out.size(), fibers_.size()));
    for (Fiber*& fiber : out) fiber = fibers_.popFront();
    size_.store(fibers_.size(), std::memory_order_relaxed);
    return out;
  }

  void showTo(QueuedFibers& seen) noexcept {
    const LockGuard held(lock_);
    fibers_.showTo(seen);
  }

  FiberList takeAll() noexcept {
    if (size() == 0) return {};
    const LockGuard held(lock_);
    size_.store(0, std::memory_order_relaxed);
    return std::exchange(fibers_, {});
  }

 private:
  AdaptiveLock lock_;
  FiberList fibers_ WEFT_GUARDED_BY(lock_);
  std::atomic<std::size_t> size_{0};  // Written under the lock.
};

}  // namespace weft::detail
