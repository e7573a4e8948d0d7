#pragma once

// The fields that public types hold for Weft's compiled code, which has the operations on them.

#include <atomic>
#include <cstdint>
#include <weft/detail/export.hpp>
#include <weft/detail/intrusive_list.hpp>
#include <weft/detail/thread_safety.hpp>

namespace weft::detail {

/// A lock for short sections of Weft's own code. It spins and then blocks the OS thread, so never
/// hold it across a switch or around user code, which includes `operator new`. The lock may be
/// destroyed as soon as another thread can take it. docs/design/locks.md gives the lock order.
class WEFT_CAPABILITY AdaptiveLock {
 public:
  inline void lock() noexcept WEFT_ACQUIRE();
  inline bool try_lock() noexcept WEFT_TRY_ACQUIRE(true);
  inline void unlock() noexcept WEFT_RELEASE();

  /// For code that holds the lock under a name that the analysis cannot match with this one. The
  /// lock records no owner, so this asserts that it is locked and that the caller holds some lock.
  inline void assertHeld() const noexcept WEFT_ASSERT_CAPABILITY();

  /// Returns whether the calling OS thread holds any `AdaptiveLock`. Always false in a build
  /// without assertions.
  [[nodiscard]] WEFT_API static bool anyHeldByCaller() noexcept;

 private:
  enum State : std::uint32_t { free, held, contended };

  WEFT_API void lockSlow() noexcept;
  WEFT_API static void countHeld(int change) noexcept;

  std::atomic<std::uint32_t> state_{free};
};

class Wakeups;
struct Waiter;
using WaitQueue = IntrusiveList<Waiter>;

}  // namespace weft::detail
