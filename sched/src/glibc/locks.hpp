#pragma once

// What the hooks read in glibc's mutexes, conditions, read-write locks and streams. Static
// initialisers and inline functions in compiled programs have fixed most of these fields for good.

#include <pthread.h>

#include <atomic>
#include <cstddef>
#include <cstdio>

namespace weft::detail::glibc {

inline bool isRobust(const pthread_mutex_t& mutex) noexcept { return mutex.__data.__kind & 16; }
inline bool inheritsPriority(const pthread_mutex_t& mutex) noexcept {
  return mutex.__data.__kind & 32;
}

/// Whether the kernel or other processes take part: the mutex is robust, shared or has a priority
/// protocol. Its owner must then be a real thread.
inline bool isKernelOwned(const pthread_mutex_t& mutex) noexcept {
  return mutex.__data.__kind & (16 | 32 | 64 | 128);
}

/// `PTHREAD_MUTEX_RECURSIVE` or one of its kin.
inline int typeOf(const pthread_mutex_t& mutex) noexcept { return mutex.__data.__kind & 3; }

inline bool looksLocked(pthread_mutex_t& mutex) noexcept {
  return std::atomic_ref(mutex.__data.__lock).load() != 0;
}

// Relaxed: these are hints, or compared with the caller's own id, which only it can have written.

/// For a robust or priority mutex.
inline bool hasKernelWaiters(pthread_mutex_t& mutex) noexcept {
  return std::atomic_ref(mutex.__data.__lock).load(std::memory_order_relaxed) < 0;
}

inline pid_t ownerOf(pthread_mutex_t& mutex) noexcept {
  return std::atomic_ref(mutex.__data.__owner).load(std::memory_order_relaxed);
}

inline pid_t writerOf(pthread_rwlock_t& lock) noexcept {
  return std::atomic_ref(lock.__data.__cur_writer).load(std::memory_order_relaxed);
}

// Where those two are, for a reader that must not touch the lock.
inline constexpr std::ptrdiff_t ownerInMutex = offsetof(pthread_mutex_t, __data.__owner);
inline constexpr std::ptrdiff_t writerInRwlock = offsetof(pthread_rwlock_t, __data.__cur_writer);

inline bool isProcessShared(const pthread_rwlock_t& lock) noexcept { return lock.__data.__shared; }

inline bool prefersWriters(const pthread_rwlock_t& lock) noexcept {
  return lock.__data.__flags == PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP;
}

/// A word that glibc sets to zero and never uses.
inline std::atomic_ref<unsigned> spareWordOf(pthread_rwlock_t& lock) noexcept {
  return std::atomic_ref(lock.__data.__pad3);
}

// The low bits of `__wrefs` are what `pthread_cond_init` made of its attributes.

inline bool isProcessShared(pthread_cond_t& condition) noexcept {
  return std::atomic_ref(condition.__data.__wrefs).load() & 1;
}

inline clockid_t clockOf(pthread_cond_t& condition) noexcept {
  return std::atomic_ref(condition.__data.__wrefs).load() & 2 ? CLOCK_MONOTONIC : CLOCK_REALTIME;
}

/// Whether stdio leaves the stream's lock alone, as after `__fsetlocking`.
inline bool isLockedByCaller(FILE& stream) noexcept {
  return std::atomic_ref(stream._flags).load(std::memory_order_relaxed) & _IO_USER_LOCK;
}

/// False for the streams of `fopencookie`, whose calls run the program's own code, and for those
/// in memory.
inline bool hasDescriptor(FILE& stream) noexcept {
  return std::atomic_ref(stream._fileno).load(std::memory_order_relaxed) >= 0;
}

/// glibc's `_IO_lock_t`, which no public header has. It is the same in every release with NPTL.
struct StreamLock {
  static StreamLock& of(FILE& stream) noexcept { return *static_cast<StreamLock*>(stream._lock); }

  [[nodiscard]] bool looksLocked() const noexcept { return word.load() != 0; }
  [[nodiscard]] bool heldByCaller() const noexcept {
    return owner.load(std::memory_order_relaxed) == pthread_self();
  }

  // Relaxed stores: the unlock that follows orders them, and waiters allow for a late mark.
  //
  // The owner may add marks to the high bits of the depth, and must remove them before the unlock
  // that matches. Releases differ in whether the depth starts at 0 or 1, and nothing here needs to
  // know. The child of a fork finds its streams unlocked and unmarked.

  [[nodiscard]] bool marked() const noexcept { return depth.load() >= oneMark; }
  /// Does nothing if the lock has as many marks as fit.
  void mark() noexcept {
    if (depth.load() < maxMarks * oneMark)
      depth.store(depth.load() + oneMark, std::memory_order_relaxed);
  }
  void unmark() noexcept {
    if (marked()) depth.store(depth.load() - oneMark, std::memory_order_relaxed);
  }

  static constexpr int oneMark = 1 << 24;
  static constexpr int maxMarks = 127;

  std::atomic<int> word;
  std::atomic<int> depth;  // Only the owner writes it.
  std::atomic<pthread_t> owner;
};

}  // namespace weft::detail::glibc
