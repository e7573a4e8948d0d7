#pragma once

#include <cstddef>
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
  void unlock() noexcept { release(); }

  void lock_shared() noexcept { acquire(Access::read); }
  [[nodiscard]] bool try_lock_shared() noexcept { return tryAcquire(Access::read); }
  void unlock_shared() noexcept { release(); }

 private:
  enum class Access : bool { read, write };

  void acquire(Access access) noexcept;
  bool tryAcquire(Access access) noexcept;
  void release() noexcept;
  bool grant(Access access) noexcept WEFT_REQUIRES(lock_);
  bool grantToCaller(Access access) noexcept WEFT_REQUIRES(lock_);

  detail::AdaptiveLock lock_;
  Access heldFor_ WEFT_GUARDED_BY(lock_) = Access::read;
  std::size_t holders_ WEFT_GUARDED_BY(lock_) = 0;
  std::uint64_t writer_ WEFT_GUARDED_BY(lock_) = 0;  // For dumps.
  detail::WaitQueue waiters_ WEFT_GUARDED_BY(lock_);
};

}  // namespace weft
