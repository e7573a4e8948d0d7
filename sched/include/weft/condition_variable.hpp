#pragma once

#include <atomic>
#include <cstdint>
#include <weft/deadline.hpp>
#include <weft/detail/wait_state.hpp>

namespace weft {

/// Waits for a change made under a lock. `Lock` is anything with `lock()` and `unlock()`, usually
/// `std::unique_lock<weft::Mutex>`. It is held again when a wait returns or throws `Cancelled`.
/// Its `unlock` must not notify this variable every time, or the wait wakes itself and never rests.
class WEFT_API ConditionVariable {
 public:
  constexpr ConditionVariable() noexcept = default;
  ConditionVariable(const ConditionVariable&) = delete;
  ConditionVariable& operator=(const ConditionVariable&) = delete;

  /// Parks until `ready()` is true.
  template <class Lock, class Predicate>
  void wait(Lock& lock, Predicate ready) {
    waitFor<Lock, Predicate&>(lock, Deadline(), ready);
  }

  /// Parks until `ready()` is true or the time is up, and returns the last `ready()`.
  template <class Lock, class Predicate>
  bool waitFor(Lock& lock, Deadline deadline, Predicate ready) {
    const AnyLock any{&lock, [](void* held) { static_cast<Lock*>(held)->lock(); },
                      [](void* held) { static_cast<Lock*>(held)->unlock(); }};
    throwIfCancelled();
    while (!ready()) {
      if (!waitOnce(any, deadline)) return ready();
    }
    return true;
  }

  /// Wakes the thread that has waited longest, if there is one.
  void notifyOne() noexcept;
  void notifyAll() noexcept;

 private:
  struct AnyLock {
    void* object;
    void (*lock)(void*);
    void (*unlock)(void*);
  };

  static void throwIfCancelled();
  bool waitOnce(const AnyLock& held, Deadline deadline);
  void countNotification() noexcept WEFT_REQUIRES(lock_);

  detail::AdaptiveLock lock_;
  std::atomic<std::uint64_t> notifications_{0};  // Written under the lock.
  detail::WaitQueue waiters_ WEFT_GUARDED_BY(lock_);
};

}  // namespace weft
