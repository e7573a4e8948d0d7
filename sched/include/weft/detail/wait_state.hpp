#pragma once

// The fields that public types hold for Weft's compiled code, which has the operations on them.

#include <atomic>
#include <cstdint>
#include <weft/detail/export.hpp>
#include <weft/detail/intrusive_list.hpp>
#include <weft/detail/thread_safety.hpp>

namespace weft::detail {

/// Guards a few instructions of Weft's own. It blocks the OS thread, so it is never held across
/// a switch or around user code. It may be destroyed as soon as another thread can lock it.
class WEFT_CAPABILITY AdaptiveLock {
 public:
  inline void lock() noexcept WEFT_ACQUIRE();
  inline bool try_lock() noexcept WEFT_TRY_ACQUIRE(true);
  inline void unlock() noexcept WEFT_RELEASE();

  /// For code that holds the lock under a name that the analysis cannot match with this one. The
  /// lock records no owner, so this asserts that it is locked and that the caller holds some lock.
  inline void assertHeld() const noexcept WEFT_ASSERT_CAPABILITY();

  /// For assertions. Always false in a build without them.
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
