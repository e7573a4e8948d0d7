#pragma once

#include <pthread.h>

#include <chrono>
#include <cstdint>
#include <span>

#include "sched/src/context/context.hpp"

namespace weft::detail {

/// One of the dynamic loader's locks, taken with a limit. libc waits for them without one, and
/// `dlopen` keeps them for as long as a disk or a library's initialiser takes. They are recursive,
/// so the holder can make the call that needs one and be sure not to wait for that.
///
/// On a fiber, and where the locks cannot be found, it holds nothing and is never busy.
class LoaderLock {
 public:
  enum class Of : std::uint8_t {
    libraries,  ///< For `dlopen`, `dlsym` and the first use of a `thread_local` with a destructor.
    threads,    ///< For `pthread_create`. It is free again when the initialisers run.
  };

  explicit LoaderLock(Of which, std::chrono::milliseconds timeout = {}) noexcept;
  ~LoaderLock();
  LoaderLock(const LoaderLock&) = delete;
  LoaderLock& operator=(const LoaderLock&) = delete;

  [[nodiscard]] bool busy() const noexcept { return busy_; }

  /// Whether a fiber that parked on that OS thread may be inside the loader, and so have to go on
  /// there: glibc knows a lock's owner by its thread.
  [[nodiscard]] static bool mayBeHeldBy(pid_t thread, const Context& context,
                                        std::span<std::byte> stack) noexcept;

  /// Finds the locks, as the first use otherwise would.
  static void prepare() noexcept;

 private:
  pthread_mutex_t* held_ = nullptr;
  bool busy_ = false;
};

}  // namespace weft::detail
