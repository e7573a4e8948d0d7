#pragma once

#include <cstdint>

namespace weft::detail {

/// The rounding mode and the masks of floating-point exceptions.
class FloatingPointControls {
 public:
  static FloatingPointControls current() noexcept {
    FloatingPointControls controls;
#if defined(__x86_64__)
    asm volatile("stmxcsr %0; fnstcw %1" : "=m"(controls.sse_), "=m"(controls.x87_));
#else
    asm volatile("mrs %0, fpcr" : "=r"(controls.fpcr_));
#endif
    return controls;
  }

  /// Loading them is slow, so this compares first.
  void install() const noexcept {
    if (current() == *this) [[likely]]
      return;
#if defined(__x86_64__)
    asm volatile("ldmxcsr %0; fldcw %1" : : "m"(sse_), "m"(x87_));
#else
    asm volatile("msr fpcr, %0" : : "r"(fpcr_));
#endif
  }

  bool operator==(const FloatingPointControls&) const = default;

 private:
#if defined(__x86_64__)
  std::uint32_t sse_ = 0;
  std::uint16_t x87_ = 0;
#else
  std::uint64_t fpcr_ = 0;
#endif
};

}  // namespace weft::detail
