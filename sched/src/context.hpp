#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

/// Where every suspended context resumes. See jump.S.
extern "C" const std::byte weftJumpReturn[];

namespace weft::detail {

/// The Itanium C++ ABI's per-thread exception record, as libstdc++ and libc++abi lay it out.
struct ExceptionState {
  void* caught = nullptr;
  unsigned uncaught = 0;
};

/// A suspended flow of control, with the per-thread state that it takes along.
struct Context {
  void* stackPointer = nullptr;  // The saved registers lie just above it.
  ExceptionState exceptions;
  int savedErrno = 0;
  void* sanitizerState = nullptr;  // ASan's fake stack, or TSan's fiber.
};

/// Switches one OS thread between contexts. This is the only user of Boost.Context.
class ContextSwitcher {
 public:
  enum class Leaving : bool { forNow, forGood };

  /// On the thread that will switch. `own` becomes the context of its present stack.
  void attach(Context& own) noexcept;

  /// Makes `context` call `Carrier::fiberMain` on `stack` when it is first switched to.
  static void create(Context& context, std::span<std::byte> stack, const char* name) noexcept;
  /// For a context that has left for good.
  static void destroy(Context& context, std::span<std::byte> stack) noexcept;

  /// Returns when some thread switches back to `from`. That may be another thread, with another
  /// switcher. `from` is complete only once `to` runs.
  void switchTo(Context& from, Context& to, std::span<std::byte> toStack, Leaving leaving) noexcept;

  /// The first call of a new context: it must not inherit its predecessor's rounding mode.
  void resetFloatingPoint() const noexcept;

  [[nodiscard]] int uncaughtExceptions() const noexcept;

 private:
  void swapThreadState(Context& from, const Context& to) const noexcept;

  // These point into thread-local storage, so only opaque functions may load them.
  int* errno_ = nullptr;
  ExceptionState* exceptions_ = nullptr;
  std::uint32_t sseControl_ = 0;
  std::uint16_t x87Control_ = 0;
};

}  // namespace weft::detail
