#pragma once

// System calls made without libc. They pass no hook, and they leave errno alone, so a wait does not
// disturb the caller's.

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <type_traits>

namespace weft::detail {

/// Real time, whatever a test has done to `weft::Clock`.
using RealClock = std::chrono::steady_clock;
using RealTime = RealClock::time_point;

[[gnu::always_inline]] inline long trapToKernel(long number, long a = 0, long b = 0, long c = 0,
                                                long d = 0, long e = 0, long f = 0) noexcept {
#if defined(__x86_64__)
  register long r10 asm("r10") = d;
  register long r8 asm("r8") = e;
  register long r9 asm("r9") = f;
  asm volatile("syscall"
               : "+a"(number)
               : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return number;
#elif defined(__aarch64__)
  register long x8 asm("x8") = number;
  register long x0 asm("x0") = a;
  register long x1 asm("x1") = b;
  register long x2 asm("x2") = c;
  register long x3 asm("x3") = d;
  register long x4 asm("x4") = e;
  register long x5 asm("x5") = f;
  asm volatile("svc 0"
               : "+r"(x0)
               : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
               : "memory");
  return x0;
#else
#error "Weft supports x86-64 and aarch64"
#endif
}

template <class T>
long toRegister(T value) noexcept {
  if constexpr (std::is_pointer_v<T> || std::is_null_pointer_v<T>) {
    return reinterpret_cast<long>(value);
  } else {
    return static_cast<long>(value);
  }
}

/// Returns the result, or the negated error number.
template <class... Arguments>
long systemCall(long number, Arguments... arguments) noexcept {
  return trapToKernel(number, toRegister(arguments)...);
}

/// The kernel's id for the calling OS thread. On a fiber, `gettid` gives the virtual thread's.
[[gnu::always_inline]] inline pid_t osThreadId() noexcept {
  return static_cast<pid_t>(trapToKernel(SYS_gettid));
}

/// Reads the CPU-time clock of a thread or process. Returns zero if that has ended.
inline std::chrono::nanoseconds cpuTimeOn(clockid_t clock) noexcept {
  timespec time{};
  systemCall(SYS_clock_gettime, clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

/// Sleeps while `word` holds `expected`, at most until `limit`. May return early.
inline void futexWait(const std::atomic<std::uint32_t>& word, std::uint32_t expected,
                      RealTime limit = RealTime::max()) noexcept {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(limit.time_since_epoch());
  const timespec at{seconds.count(), (limit.time_since_epoch() - seconds).count()};
  systemCall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, expected,
             limit == RealTime::max() ? nullptr : &at, nullptr, FUTEX_BITSET_MATCH_ANY);
}

/// May return early.
inline void sleepInKernel(std::chrono::nanoseconds length) noexcept {
  futexWait(std::atomic<std::uint32_t>(), 0, RealClock::now() + length);
}

/// The word may have been freed: the kernel only uses its address, and waits may return early.
inline void futexWake(const std::atomic<std::uint32_t>* word, int threads = 1) noexcept {
  systemCall(SYS_futex, word, FUTEX_WAKE_PRIVATE, threads);
}

/// One turn of a busy wait.
inline void relaxCpu() noexcept {
#if defined(__x86_64__)
  asm volatile("pause");
#else
  asm volatile("isb");
#endif
}

inline constexpr std::size_t cacheLine = 64;

inline std::size_t pageSize() noexcept { return static_cast<std::size_t>(getpagesize()); }

// Linux 6.13.
inline constexpr int madviseGuardInstall = 102;
inline constexpr int madviseGuardRemove = 103;

}  // namespace weft::detail
