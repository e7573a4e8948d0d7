#pragma once

// The inline half of `ContextSwitcher`, and the only file that knows Boost.Context.

#include <bit>
#include <boost/context/detail/fcontext.hpp>

#include "context.hpp"

namespace weft::detail {

namespace fcontext = boost::context::detail;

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

/// The controls of the thread that started the runtime, with which every fiber begins.
extern FloatingPointControls initialControls;

#if defined(__x86_64__)
/// Enters `jump` by a push and a jump. `jump_fcontext` leaves by a jump, so calling it would put a
/// stale entry in the CPU's return predictor, and every later return would be mispredicted.
fcontext::transfer_t jumpBalanced(fcontext::fcontext_t to, void* data,
                                  decltype(&fcontext::jump_fcontext) jump) noexcept;
#endif

/// The first frame of a context. It has no return address and no frame pointer, by which
/// unwinders, debuggers and profilers know the end of a stack.
template <ContextSwitcher::Entry entry>
[[gnu::noinline]] WEFT_UNSANITIZED void enterContext(fcontext::transfer_t transfer) noexcept {
#if defined(__x86_64__)
  asm volatile(".cfi_undefined rip");
#else
  asm volatile(".cfi_undefined x30");
#endif
  *static_cast<void* volatile*>(__builtin_frame_address(0)) = nullptr;
  if (__sanitizer_finish_switch_fiber) [[unlikely]]
    __sanitizer_finish_switch_fiber(nullptr, nullptr, nullptr);
  initialControls.install();
  entry({transfer.fctx, reinterpret_cast<std::uintptr_t>(transfer.data)});
  __builtin_trap();
}

template <ContextSwitcher::Entry entry>
void ContextSwitcher::create(Context& context, std::span<std::byte> stack,
                             const char* name) const noexcept {
  context.stackPointer =
      fcontext::make_fcontext(stack.data() + stack.size(), stack.size(), enterContext<entry>);
  context.caughtExceptions = nullptr;
  context.uncaughtExceptions = 0;
  context.savedErrno = 0;
  context.sanitizerState = nullptr;
  if (sanitized_) [[unlikely]]
    announce(context, name);
}

inline SwitchResult ContextSwitcher::jump(Context& from, Context& to,
                                          std::uintptr_t message) noexcept {
  swapThreadState(from, to);
  // Before anything is written to that stack. Pairs with the fence in `sampleThread`.
  to.suspendSeq.store(0, std::memory_order_relaxed);
  std::atomic_thread_fence(std::memory_order_release);
  void* const data = std::bit_cast<void*>(message);
#if defined(__x86_64__)
  const auto transfer = jumpBalanced(to.stackPointer, data, fcontext::jump_fcontext);
#else
  const auto controls = FloatingPointControls::current();  // Boost saves them on x86-64 only.
  const auto transfer = fcontext::jump_fcontext(to.stackPointer, data);
  controls.install();
#endif
  return {transfer.fctx, reinterpret_cast<std::uintptr_t>(transfer.data)};
}

inline SwitchResult ContextSwitcher::switchTo(Context& from, Context& to,
                                              std::span<std::byte> toStack, Leaving leaving,
                                              std::uintptr_t message) noexcept {
  if (sanitized_) [[unlikely]]
    return jumpSanitized(from, to, toStack, leaving, message);
  return jump(from, to, message);
}

}  // namespace weft::detail
