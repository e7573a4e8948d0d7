#pragma once

// What inline code knows of the calling thread and its carrier.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <weft/detail/export.hpp>

extern "C" [[gnu::weak]] WEFT_API void __tsan_acquire(void* address);

namespace weft::detail {

struct CarrierHead;
struct FiberHead;

/// The runtime's own words in each thread's storage. All are zero on an ordinary thread.
struct ThreadHead {
  FiberHead* fiber;      ///< The fiber that owns this storage.
  CarrierHead* carrier;  ///< Where that fiber runs, or the carrier that owns this storage.
  /// From this storage to that of the OS thread which is running on it, in bytes.
  std::ptrdiff_t toOsThread;
  const void* exceptions;  ///< The thread's `__cxa_eh_globals`, once they have been looked up.
  void* exitNotice;        ///< The oldest entry in the thread's list of destructors, if Weft's.
  std::uint32_t criticalDepth;  ///< While it is not zero, the fiber is not preempted.
  bool watchedForExit;  ///< The thread's `thread_local` objects end only if it calls `exit`.
};

extern "C" {
[[gnu::tls_model("initial-exec")]] extern WEFT_API __thread ThreadHead weftThread;
}

struct FiberHead {
  /// Null on an ordinary thread.
  static FiberHead* current() noexcept { return weftThread.fiber; }

  [[nodiscard]] static std::uint64_t idOf(const FiberHead* fiber) noexcept {
    return fiber ? fiber->number : 0;
  }

  std::uint64_t number;
};

struct CarrierHead {
  /// Null unless the caller is a fiber or a carrier. It may be another after any switch.
  static CarrierHead* current() noexcept { return weftThread.carrier; }

  /// Only the carrier writes it. To other threads it is a hint.
  std::atomic<FiberHead*> runningFiber{nullptr};
  /// A hint, set by the monitor and by a fiber that spawns too much.
  std::atomic<bool> sliceExpired{false};
  /// A hint, set by the carrier while it is blocked for one of the runtime's own locks.
  std::atomic<bool> waitsForLock{false};
};

}  // namespace weft::detail
