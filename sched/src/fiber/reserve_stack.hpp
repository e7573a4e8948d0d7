#pragma once

#include "fiber_list.hpp"
#include "sched/src/base/adaptive_lock.hpp"
#include "sched/src/stack/stack_pool.hpp"

namespace weft::detail {

/// One stack, set aside at the start, on which fibers that could not get their own fail, one at a
/// time. Failing runs the error handler and destructors, which may wait, and must not block a
/// carrier.
class ReserveStack {
 public:
  /// Throws `std::bad_alloc`.
  ReserveStack(StackPool& pool, std::uint32_t size) {
    if (pool.take(0, size, {&stack_, 1}) == 0 || !stack_->ensureContext()) throw std::bad_alloc();
  }

  [[nodiscard]] Stack& stack() const noexcept { return *stack_; }

  /// Returns false if another fiber has the stack, and this one has been queued for it.
  bool acquire(Fiber& fiber) noexcept {
    const LockGuard held(lock_);
    if (!user_) user_ = &fiber;
    if (user_ != &fiber) line_.pushBack(fiber);
    return user_ == &fiber;
  }

  /// Returns the fiber that has the stack now, for the caller to queue, or null.
  Fiber* release() noexcept {
    const LockGuard held(lock_);
    user_ = line_.popFront();
    return user_;
  }

 private:
  Stack* stack_ = nullptr;
  AdaptiveLock lock_;
  Fiber* user_ WEFT_GUARDED_BY(lock_) = nullptr;
  FiberList line_ WEFT_GUARDED_BY(lock_);
};

}  // namespace weft::detail
