#pragma once

// The register by which glibc and compiled code find the running thread's descriptor and
// thread-local storage: the base of fs on x86-64, and tpidr_el0 on aarch64.

#include <bit>
#include <cstddef>
#include <cstdint>

#include "sched/src/base/kernel.hpp"
#include "sched/src/base/sanitizers.hpp"

namespace weft::detail::glibc {

using Word = std::uintptr_t;
/// A distance from a thread pointer, in bytes. It is the same in every thread.
using Offset = std::ptrdiff_t;
inline constexpr Offset wordSize = sizeof(Word);

struct Range {
  [[nodiscard]] bool contains(Offset offset) const noexcept {
    return offset >= begin && offset < end;
  }
  [[nodiscard]] std::size_t size() const noexcept { return static_cast<std::size_t>(end - begin); }
  /// The smallest range of whole words around this one.
  [[nodiscard]] Range inWords() const noexcept {
    return {begin & -wordSize, (end + wordSize - 1) & -wordSize};
  }

  Offset begin = 0;
  Offset end = 0;
};

/// Whether user code may write the register. `ThreadImage` sets it.
extern bool threadPointerIsWritable;

// These are always inlined, since they run while no sanitizer could find its own state.
// Sanitized, they would bring their scope marks into callers that never clear them (GCC 12).
#define WEFT_BARE_INLINE __attribute__((always_inline)) WEFT_UNSANITIZED inline

class ThreadPointer {
 public:
  constexpr ThreadPointer() noexcept = default;
  WEFT_BARE_INLINE explicit ThreadPointer(Word address) noexcept : address_(address) {}

  WEFT_BARE_INLINE static ThreadPointer current() noexcept {
    Word address = 0;
#if defined(__x86_64__)
    asm volatile("mov %%fs:0, %0" : "=r"(address));
#else
    asm volatile("mrs %0, tpidr_el0" : "=r"(address));
#endif
    return ThreadPointer(address);
  }

  /// Makes this the calling OS thread's. Until the old one is back, the calling function must not
  /// use a `thread_local`, whose address the compiler may have kept.
  WEFT_BARE_INLINE void install() const noexcept {
    if (threadPointerIsWritable) return installDirectly();
#if defined(__x86_64__)
    constexpr long setFs = 0x1002;  // ARCH_SET_FS
    long number = SYS_arch_prctl;
    asm volatile("syscall" : "+a"(number) : "D"(setFs), "S"(address_) : "rcx", "r11", "memory");
#endif
  }

  /// The same, where `threadPointerIsWritable`.
  WEFT_BARE_INLINE void installDirectly() const noexcept {
#if defined(__x86_64__)
    asm volatile("wrfsbase %0" : : "r"(address_) : "memory");
#else
    asm volatile("msr tpidr_el0, %0" : : "r"(address_) : "memory");
#endif
  }

  template <class T = Word>
  [[nodiscard]] WEFT_BARE_INLINE T& at(Offset offset) const noexcept {
    return *__builtin_bit_cast(T*, address_ + offset);
  }

  [[nodiscard]] WEFT_BARE_INLINE Offset offsetOf(const void* object) const noexcept {
    return static_cast<Offset>(reinterpret_cast<Word>(object) - address_);
  }

  /// This thread's copy of one of the caller's own variables, which must be in static storage.
  template <class T>
  [[nodiscard]] WEFT_BARE_INLINE T& copyOf(T& own) const noexcept {
    return at<T>(current().offsetOf(&own));
  }

  [[nodiscard]] WEFT_BARE_INLINE Word address() const noexcept { return address_; }
  WEFT_BARE_INLINE explicit operator bool() const noexcept { return address_ != 0; }

 private:
  Word address_ = 0;
};

}  // namespace weft::detail::glibc
