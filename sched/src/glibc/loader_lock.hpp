#pragma once

#include <pthread.h>

#include <chrono>
#include <cstdint>

namespace weft::detail {

/// One of the dynamic loader's locks, taken with a limit. libc waits for them without one, and
/// `dlopen` keeps them for as long as a disk or a library's initialiser takes. They are recursive,
/// so the holder can make the call that needs one and be sure not to wait for that.
///
/// Where the locks cannot be found, it holds nothing and is never busy.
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

  /// Whether the calling thread holds any of them. After `prepare`, a signal handler may call it.
  static bool anyHeldByCaller() noexcept;

  /// Finds the locks, as the first use otherwise would.
  static void prepare() noexcept;

 private:
  pthread_mutex_t* held_ = nullptr;
  bool busy_ = false;
};

}  // namespace weft::detail
