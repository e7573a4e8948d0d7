#pragma once

// What the hooks read in glibc's mutexes, conditions and read-write locks. Static initialisers in
// compiled programs have fixed these fields for good.

#include <pthread.h>

#include <atomic>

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

}  // namespace weft::detail::glibc
