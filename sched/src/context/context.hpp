#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <new>
#include <span>

#include "sched/src/base/sanitizers.hpp"

namespace weft::detail {

/// What lies at a suspended context's stack pointer.
struct SavedRegisters {
#if defined(__x86_64__)
  std::array<std::uintptr_t, 5> others{};
#else
  std::array<std::uintptr_t, 18> others{};
#endif
  std::uintptr_t framePointer = 0;
  std::uintptr_t returnAddress = 0;
};

/// A suspended flow of control, with the per-thread state that it takes along. jump.S knows this.
struct Context {
  void* stackPointer = nullptr;
  void* caughtExceptions = nullptr;
  unsigned uncaughtExceptions = 0;
  int savedErrno = 0;
  std::uint64_t floatingPointControls = 0;
  std::atomic<std::uint64_t> suspendSeq{0};  // A jump to here clears it. See `Stack::suspendSeq`.
  void* sanitizerState = nullptr;            // ASan's fake stack, or TSan's fiber.
};

static_assert(offsetof(Context, caughtExceptions) == 8 &&
              offsetof(Context, uncaughtExceptions) == 16 && offsetof(Context, savedErrno) == 20 &&
              offsetof(Context, floatingPointControls) == 24 &&
              offsetof(Context, suspendSeq) == 32);

/// The Itanium C++ ABI's per-thread exception record, as libstdc++ and libc++abi lay it out.
struct ExceptionState {
  void* caught;
  unsigned uncaught;
};

/// These point into thread-local storage, so only opaque functions may load them.
struct ThreadSlots {
  int* errorNumber = nullptr;
  ExceptionState* exceptions = nullptr;
};

class Carrier;

/// What a switch hands to the context that resumes. It comes in registers, and so sooner than
/// anything from that context's own stack, which has gone cold.
struct SwitchResult {
  Carrier* carrier;
  std::uintptr_t word;
};

extern "C" {
[[gnu::visibility("hidden")]] SwitchResult weftJump(Context* from, Context* to,
                                                    const ThreadSlots* thread,
                                                    SwitchResult baton) noexcept;
[[gnu::visibility("hidden")]] void weftFiberEntry() noexcept;
}

/// Switches one OS thread between contexts, and tells the sanitizers.
class ContextSwitcher {
 public:
  enum class Leaving : bool { forNow, forGood };

  /// On the thread that will switch. `own` becomes the context of its present stack.
  void attach(Context& own) noexcept;

  /// Makes `context` call `Carrier::fiberMain` on `stack` when it is first switched to, with the
  /// rounding mode that the thread began with.
  void create(Context& context, std::span<std::byte> stack, const char* name) const noexcept {
    void* place = stack.data() + stack.size() - sizeof(SavedRegisters);
    context.stackPointer = ::new (place)
        SavedRegisters{.returnAddress = reinterpret_cast<std::uintptr_t>(&weftFiberEntry)};
    context.caughtExceptions = nullptr;
    context.uncaughtExceptions = 0;
    context.savedErrno = 0;
    context.floatingPointControls = firstControls_;
    context.sanitizerState = nullptr;
    if (sanitized_) [[unlikely]]
      announce(context, name);
  }

  /// For a context that has left for good.
  void destroy(Context& context, std::span<std::byte> stack) const noexcept {
    if (sanitized_) [[unlikely]]
      retract(context, stack);
  }

  /// Returns when some thread switches back to `from`. That may be another thread, with another
  /// switcher. `from` is complete only once `to` runs.
  SwitchResult switchTo(Context& from, Context& to, std::span<std::byte> toStack, Leaving leaving,
                        SwitchResult baton) noexcept {
    return sanitized_ ? switchSanitized(from, to, toStack, leaving, baton)
                      : switchPlainly(from, to, baton);
  }

  /// The same, if it is not `sanitized`.
  SwitchResult switchPlainly(Context& from, Context& to, SwitchResult baton) noexcept {
    return weftJump(&from, &to, &slots_, baton);
  }

  [[nodiscard]] bool sanitized() const noexcept { return sanitized_; }
  [[nodiscard]] int uncaughtExceptions() const noexcept;

 private:
  static void announce(Context& context, const char* name) noexcept;
  static void retract(Context& context, std::span<std::byte> stack) noexcept;
  SwitchResult switchSanitized(Context& from, Context& to, std::span<std::byte> toStack,
                               Leaving leaving, SwitchResult baton) noexcept;

  ThreadSlots slots_;
  std::uint64_t firstControls_ = 0;
  bool sanitized_ = __sanitizer_start_switch_fiber || __tsan_switch_to_fiber;
};

}  // namespace weft::detail
