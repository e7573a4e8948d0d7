#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "floating_point.hpp"
#include "sched/src/base/sanitizers.hpp"
#include "sched/src/glibc/thread_pointer.hpp"

namespace weft::detail {

/// The end of the frame that `jump_fcontext` leaves on a suspended stack. The start of that frame
/// differs between versions of Boost, and the end does not.
struct SavedRegisters {
#if defined(__x86_64__)
  std::array<std::uintptr_t, 5> others;  // r12 to r15, and rbx.
  std::uintptr_t framePointer;
  std::uintptr_t resumeAddress;
  std::uintptr_t returnAddress;  // Of the call to `jumpBalanced`.
#else
  std::array<std::uintptr_t, 10> others;  // x19 to x28.
  std::uintptr_t framePointer;
  std::uintptr_t linkRegister;
  std::uintptr_t returnAddress;
  std::uintptr_t padding;
#endif

  /// How far above a suspended context's stack pointer they lie, in bytes.
  static std::size_t offset() noexcept;
};

/// A suspended flow of control.
struct Context {
  void* stackPointer = nullptr;  // Boost's `fcontext_t`.
  glibc::ThreadPointer threadPointer;
  std::atomic<std::uint64_t> suspendSeq{0};  // A switch to here clears it. See `Stack`.
  void* sanitizerState = nullptr;            // ASan's fake stack, or TSan's fiber.
};

/// What a context receives when it resumes. Its first duty is to store `stackPointer` in the
/// context that switched to it, which is not complete until then.
struct SwitchResult {
  void* stackPointer;
  std::uintptr_t message;
};

/// As `std::uncaught_exceptions`, without its calls into the C++ library and the loader.
int uncaughtExceptions() noexcept;

/// Switches one OS thread between contexts: their stacks with Boost.Context, and their thread
/// pointers, with which `errno`, exceptions and every `thread_local` go. It tells the sanitizers.
class ContextSwitcher {
 public:
  enum class Leaving : bool { forNow, forGood };
  using Entry = void (*)(SwitchResult) noexcept;

  /// Call it on the thread that will switch. `own` becomes the context of its present stack.
  /// Every new context begins in `entry`, which must not return.
  void attach(Context& own, Entry entry) noexcept;

  /// Makes `context` call the entry function on `stack` when it is first switched to.
  inline void create(Context& context, std::span<std::byte> stack, const char* name) const noexcept;

  /// Frees what the sanitizers hold for a context that has left for good.
  void destroy(Context& context, std::span<std::byte> stack) const noexcept {
    if (sanitized_) [[unlikely]]
      retract(context, stack);
  }

  /// Returns when some thread switches back to `from`. That may be another thread, with another
  /// switcher.
  inline SwitchResult switchTo(Context& from, Context& to, std::span<std::byte> toStack,
                               Leaving leaving, std::uintptr_t message) noexcept;

  /// Gives the running context the floating-point controls that the carrier began with.
  void resetFloatingPoint() const noexcept { initialControls_.install(); }

  [[nodiscard]] bool sanitized() const noexcept { return sanitized_; }

 private:
  static void announce(Context& context, const char* name) noexcept;
  static void retract(Context& context, std::span<std::byte> stack) noexcept;
  static SwitchResult switchCarefully(Context& from, Context& to, std::span<std::byte> toStack,
                                      Leaving leaving, std::uintptr_t message) noexcept;

  // The usual case needs no loop and no call: no sanitizer, a thread pointer that user code may
  // write, and at most these words to lend.
  bool usual_ = false;
  bool sanitized_ = hasAsanOrTsan();
  std::array<glibc::Offset, 2> lentWords_{};
  FloatingPointControls initialControls_;
};

}  // namespace weft::detail
