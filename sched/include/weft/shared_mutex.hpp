#pragma once

#include <atomic>
#include <cstdint>
#include <shared_mutex>
#include <weft/detail/export.hpp>
#include <weft/detail/wait_state.hpp>

namespace weft {

/// One writer or many readers, for `std::unique_lock` and `std::shared_lock`. It is first come,
/// first served, so neither kind starves, and a reader must not lock it twice. It may be held
/// across any wait, and cancellation does not interrupt locking it.
class WEFT_API SharedMutex {
 public:
  constexpr SharedMutex() noexcept = default;
  SharedMutex(const SharedMutex&) = delete;
  SharedMutex& operator=(const SharedMutex&) = delete;

  void lock() noexcept { acquire(Access::write); }
  [[nodiscard]] bool try_lock() noexcept { return tryAcquire(Access::write); }
  void unlock() noexcept { release(Access::write); }

  void lock_shared() noexcept { acquire(Access::read); }
  [[nodiscard]] bool try_lock_shared() noexcept { return tryAcquire(Access::read); }
  void unlock_shared() noexcept { release(Access::read); }

 private:
  enum class Access : bool { read, write };
  struct Request;

  static constexpr std::uint64_t hasWaiters = 1;
  static constexpr std::uint64_t writing = 2;
  static constexpr std::uint64_t oneReader = 4;

  static constexpr std::uint64_t shareOf(Access access) noexcept {
    return access == Access::write ? writing : oneReader;
  }
  static bool admits(std::uint64_t state, Access access) noexcept;

  void acquire(Access access) noexcept;
  bool tryAcquire(Access access) noexcept;
  void release(Access access) noexcept;
  void setWriter(std::uint64_t id) noexcept { writer_.store(id, std::memory_order_relaxed); }

  std::atomic<std::uint64_t> state_{0};
  // For dumps. The writer, or whoever grants it the lock, writes it.
  std::atomic<std::uint64_t> writer_{0};
  detail::AdaptiveLock queueLock_;
  detail::WaitQueue waiters_ WEFT_GUARDED_BY(queueLock_);
};

}  // namespace weft
