#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <span>

#include "sched/src/base/adaptive_lock.hpp"
#include "sched/src/fiber/fiber_list.hpp"

namespace weft::detail {

/// The fibers that were started on a carrier in this time slice and have not run yet. The owner
/// takes the newest fiber's children first, in the order of their start, so a tree of threads runs
/// depth first and needs few stacks. Thieves take from the other end, where the big subtrees are.
class SpawnStack {
 public:
  static constexpr std::size_t capacity = 256;

  /// The size is a hint, unless a fence orders it with the push.
  [[nodiscard]] std::size_t size() const noexcept { return size_.load(std::memory_order_relaxed); }

  /// Only the owner may call it. Returns the number of fibers pushed since the last pop, or 0 if
  /// the stack is full.
  std::size_t push(Fiber& fiber) noexcept {
    const LockGuard held(lock_);
    if (size() == capacity) return 0;
    fibers_[size()] = &fiber;
    resize(size() + 1);
    return size() - ordered_;
  }

  /// Only the owner may call it. Returns the next fiber to run, or null.
  [[gnu::noinline]] Fiber* popOne() noexcept {
    const LockGuard held(lock_);
    if (size() == 0) return nullptr;
    std::reverse(fibers_.begin() + ordered_, fibers_.begin() + size());
    ordered_ = size() - 1;
    resize(ordered_);
    return fibers_[ordered_];
  }

  /// Only the owner may call it. Takes all the fibers, the next to run first.
  std::span<Fiber*> popAll(std::span<Fiber*, capacity> out) noexcept {
    if (size() == 0) return {};
    const LockGuard held(lock_);
    const auto rest = std::copy(fibers_.begin() + ordered_, fibers_.begin() + size(), out.begin());
    const auto end = std::reverse_copy(fibers_.begin(), fibers_.begin() + ordered_, rest);
    ordered_ = 0;
    resize(0);
    return {out.begin(), end};
  }

  /// Any thread may call it. Takes the older half, or as much of it as `out` holds.
  std::span<Fiber*> stealHalf(std::span<Fiber*> out) noexcept {
    if (size() == 0) return {};
    const LockGuard held(lock_);
    out = out.first(std::min(out.size(), (size() + 1) / 2));
    std::copy_n(fibers_.begin(), out.size(), out.begin());
    std::copy(fibers_.begin() + out.size(), fibers_.begin() + size(), fibers_.begin());
    ordered_ -= std::min(ordered_, out.size());
    resize(size() - out.size());
    return out;
  }

  void showTo(QueuedFibers& seen) noexcept {
    const LockGuard held(lock_);
    for (std::size_t i = 0; i < size(); ++i) seen.add(fibers_[i]);
  }

 private:
  void resize(std::size_t size) noexcept WEFT_REQUIRES(lock_) {
    size_.store(size, std::memory_order_relaxed);
  }

  AdaptiveLock lock_;
  std::atomic<std::size_t> size_{0};  // Written under the lock.
  // Fibers from this index up came since the last pop, and lie in reverse.
  std::size_t ordered_ WEFT_GUARDED_BY(lock_) = 0;
  std::array<Fiber*, capacity> fibers_ WEFT_GUARDED_BY(lock_){};
};

}  // namespace weft::detail
