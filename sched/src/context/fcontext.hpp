#pragma once

// The inline half of `ContextSwitcher`, and the only file that knows Boost.Context.

#include <bit>
#include <boost/context/detail/fcontext.hpp>

#include "context.hpp"

namespace weft::detail {

namespace fcontext = boost::context::detail;

#if defined(__x86_64__)
/// Enters `jump` by a push and a jump. `jump_fcontext` leaves by a jump, so calling it would put a
/// stale entry in the CPU's return predictor, and every later return would be mispredicted.
fcontext::transfer_t jumpBalanced(fcontext::fcontext_t to, void* data,
                                  decltype(&fcontext::jump_fcontext) jump) noexcept;
#endif

/// The first frame of a context. It has no return address and no frame pointer, by which
/// unwinders, debuggers and profilers know the end of a stack.
extern "C" void weftFiberEntry(fcontext::transfer_t transfer) noexcept;

inline void ContextSwitcher::create(Context& context, std::span<std::byte> stack,
                                    const char* name) const noexcept {
  context.stackPointer =
      fcontext::make_fcontext(stack.data() + stack.size(), stack.size(), weftFiberEntry);

  context.sanitizerState = nullptr;
  if (sanitized_) [[unlikely]]
    announce(context, name);
}

/// The second half of a switch, after the thread pointer has changed.
[[gnu::always_inline]] inline SwitchResult switchStacks(Context& to,
                                                        std::uintptr_t message) noexcept {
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
  if (!usual_) [[unlikely]]
    return switchCarefully(from, to, toStack, leaving, message);
  const glibc::ThreadPointer next = to.threadPointer;
  // Some CPUs finish all earlier work before this, and the cache misses below can overlap the
  // jump's.
  next.installDirectly();
  for (const glibc::Offset word : lentWords_) next.at(word) = from.threadPointer.at(word);
  return switchStacks(to, message);
}

}  // namespace weft::detail
