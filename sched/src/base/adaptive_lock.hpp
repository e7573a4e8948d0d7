#pragma once

#include <mutex>
#include <weft/detail/wait_state.hpp>

#include "assert.hpp"
#include "critical_section.hpp"
#include "kernel.hpp"
#include "sanitizers.hpp"

namespace weft::detail {

// The analysis cannot see that an atomic operation takes or releases the lock.

inline bool AdaptiveLock::try_lock() noexcept WEFT_NO_THREAD_SAFETY_ANALYSIS {
  std::uint32_t expected = free;
  CriticalSection::enter();
  if (!state_.compare_exchange_strong(expected, held)) {
    CriticalSection::leave();
    return false;
  }
  tsanAcquireIfUninstrumented(this);
  if (assertionsEnabled) countHeld(1);
  return true;
}

inline void AdaptiveLock::lock() noexcept WEFT_NO_THREAD_SAFETY_ANALYSIS {
  if (!try_lock()) [[unlikely]]
    lockSlow();
}

inline void AdaptiveLock::unlock() noexcept WEFT_NO_THREAD_SAFETY_ANALYSIS {
  WEFT_ASSERT(state_.load() != free);
  if (assertionsEnabled) countHeld(-1);
  tsanReleaseIfUninstrumented(this);
  if (state_.exchange(free) == contended) [[unlikely]]
    futexWake(&state_);
  CriticalSection::leave();
}

inline void AdaptiveLock::assertHeld() const noexcept {
  WEFT_ASSERT(state_.load() != free && anyHeldByCaller());
}

/// `std::lock_guard` with annotations, which libstdc++'s lacks.
class WEFT_SCOPED_CAPABILITY LockGuard {
 public:
  explicit LockGuard(AdaptiveLock& lock) noexcept WEFT_ACQUIRE(lock) : lock_(lock) { lock.lock(); }
  ~LockGuard() WEFT_RELEASE() { lock_.unlock(); }
  LockGuard(const LockGuard&) = delete;
  LockGuard& operator=(const LockGuard&) = delete;

 private:
  AdaptiveLock& lock_;
};

/// `std::unique_lock` with annotations. A function that unlocks its caller's guard takes it as
/// `UniqueLock& held`, and is marked `WEFT_RELEASE(held)`.
class WEFT_CAPABILITY WEFT_SCOPED_CAPABILITY UniqueLock {
 public:
  explicit UniqueLock(AdaptiveLock& lock) noexcept WEFT_ACQUIRE(lock) : lock_(lock) { lock.lock(); }
  ~UniqueLock() WEFT_RELEASE() {
    if (owns_) lock_.unlock();
  }
  UniqueLock(const UniqueLock&) = delete;
  UniqueLock& operator=(const UniqueLock&) = delete;

  // The analysis treats the guard as the lock, so it cannot match these with `lock_`.

  void lock() noexcept WEFT_ACQUIRE() WEFT_NO_THREAD_SAFETY_ANALYSIS {
    WEFT_ASSERT(!owns_);
    lock_.lock();
    owns_ = true;
  }

  void unlock() noexcept WEFT_RELEASE() WEFT_NO_THREAD_SAFETY_ANALYSIS {
    WEFT_ASSERT(owns_);
    owns_ = false;
    lock_.unlock();
  }

  [[nodiscard]] AdaptiveLock& mutex() const noexcept { return lock_; }

 private:
  AdaptiveLock& lock_;
  bool owns_ = true;
};

}  // namespace weft::detail
