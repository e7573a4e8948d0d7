#pragma once

// What inline code knows of the calling thread's carrier.

#include <atomic>
#include <cstdint>
#include <weft/detail/export.hpp>

extern "C" [[gnu::weak]] WEFT_API void __tsan_acquire(void* address);

namespace weft::detail {

struct FiberHead {
  /// Null on an ordinary thread.
  static inline FiberHead* current() noexcept;

  [[nodiscard]] static std::uint64_t idOf(const FiberHead* fiber) noexcept {
    return fiber ? fiber->number : 0;
  }

  std::uint64_t number;
};

struct CarrierHead {
  /// Null on any other thread. It is read afresh each time, and in assembly, so that no address of
  /// thread-local storage is left in a register to tie the caller to this carrier.
  [[gnu::always_inline]] static CarrierHead* current() noexcept {
    CarrierHead* head = nullptr;
#if defined(__x86_64__)
    asm volatile(
        "{movq weftCarrier@gottpoff(%%rip), %0|mov %0, QWORD PTR weftCarrier@gottpoff[rip]}\n\t"
        "{movq %%fs:(%0), %0|mov %0, QWORD PTR fs:[%0]}"
        : "=r"(head));
#else
    void* thread = nullptr;
    asm volatile(
        "adrp %0, :gottprel:weftCarrier\n\tldr %0, [%0, :gottprel_lo12:weftCarrier]\n\t"
        "mrs %1, tpidr_el0\n\tldr %0, [%1, %0]\n\tmov %1, xzr"
        : "=&r"(head), "=&r"(thread));
#endif
    return head;
  }

  /// Only the carrier writes it. To other threads it is a hint.
  std::atomic<FiberHead*> runningFiber{nullptr};
  /// A hint, set by the monitor and by a fiber that spawns too much.
  std::atomic<bool> sliceExpired{false};
};

FiberHead* FiberHead::current() noexcept {
  const CarrierHead* here = CarrierHead::current();
  return here ? here->runningFiber.load(std::memory_order_relaxed) : nullptr;
}

}  // namespace weft::detail
