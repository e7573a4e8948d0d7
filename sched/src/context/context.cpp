#include "context.hpp"

#include <cxxabi.h>

#include <cerrno>

#include "fcontext.hpp"
#include "sched/src/base/opaque.hpp"

namespace weft::detail {

FloatingPointControls initialControls;

#if defined(__x86_64__)
[[gnu::naked, gnu::noinline, gnu::no_stack_protector]] WEFT_UNSANITIZED fcontext::transfer_t
jumpBalanced(fcontext::fcontext_t, void*, decltype(&fcontext::jump_fcontext)) noexcept {
  asm("lea 1f(%rip), %rax\n\t"
      "push %rax\n\t"
      ".cfi_adjust_cfa_offset 8\n\t"
      "jmp *%rdx\n\t"
      ".cfi_adjust_cfa_offset -8\n\t"
      "nop\n"  // An unwinder looks up the instruction before a return address.
      "1: ret");
}
#endif

// A new context has a frame of the same size as a suspended one.
std::size_t SavedRegisters::offset() noexcept {
  alignas(16) std::array<std::byte, 512> stack{};
  std::byte* top = stack.data() + stack.size() - 16;  // Boost may read a word at the top.
  const auto* frame = static_cast<std::byte*>(fcontext::make_fcontext(top, stack.size(), nullptr));
#if defined(__x86_64__)
  top += sizeof returnAddress;
#endif
  return static_cast<std::size_t>(top - frame) - sizeof(SavedRegisters);
}

WEFT_OPAQUE int uncaughtExceptions() noexcept {
  static WEFT_THREAD_LOCAL const ContextSwitcher::ExceptionState* state = nullptr;
  if (!state) state = reinterpret_cast<ContextSwitcher::ExceptionState*>(abi::__cxa_get_globals());
  return static_cast<int>(state->uncaught);
}

void ContextSwitcher::attach(Context& own) noexcept {
  errorNumber_ = &errno;
  exceptions_ = reinterpret_cast<ExceptionState*>(abi::__cxa_get_globals());
  uncaughtExceptions();
  if (__tsan_get_current_fiber) own.sanitizerState = __tsan_get_current_fiber();
  [[maybe_unused]] static const bool once =
      (initialControls = FloatingPointControls::current(), true);
}

WEFT_OPAQUE void ContextSwitcher::resetThreadState() noexcept {
  errno = 0;
  initialControls.install();
}

WEFT_OPAQUE WEFT_UNSANITIZED void ContextSwitcher::swapThreadState(
    Context& from, const Context& to) const noexcept {
  from.savedErrno = *errorNumber_;
  from.caughtExceptions = exceptions_->caught;
  from.uncaughtExceptions = exceptions_->uncaught;
  *errorNumber_ = to.savedErrno;
  exceptions_->caught = to.caughtExceptions;
  exceptions_->uncaught = to.uncaughtExceptions;
}

[[gnu::noinline]] void ContextSwitcher::announce(Context& context, const char* name) noexcept {
  if (!__tsan_create_fiber) return;
  context.sanitizerState = __tsan_create_fiber(0);
  __tsan_set_fiber_name(context.sanitizerState, name);
}

[[gnu::noinline]] void ContextSwitcher::retract(Context& context,
                                                std::span<std::byte> stack) noexcept {
  if (__tsan_destroy_fiber) __tsan_destroy_fiber(context.sanitizerState);
  if (__asan_unpoison_memory_region) {
    // The last frames never returned, so their red zones are still marked.
    auto* lowest = static_cast<std::byte*>(context.stackPointer);
    __asan_unpoison_memory_region(lowest,
                                  static_cast<std::size_t>(stack.data() + stack.size() - lowest));
  }
}

[[gnu::noinline]] SwitchResult ContextSwitcher::jumpSanitized(Context& from, Context& to,
                                                              std::span<std::byte> toStack,
                                                              Leaving leaving,
                                                              std::uintptr_t message) noexcept {
  if (__sanitizer_start_switch_fiber) {
    __sanitizer_start_switch_fiber(leaving == Leaving::forGood ? nullptr : &from.sanitizerState,
                                   toStack.data(), toStack.size());
  }
  // Flags 0 order the two contexts, as they truly are: both use their carrier's state.
  if (__tsan_switch_to_fiber) __tsan_switch_to_fiber(to.sanitizerState, 0);
  const SwitchResult result = jump(from, to, message);
  if (__sanitizer_finish_switch_fiber)
    __sanitizer_finish_switch_fiber(from.sanitizerState, nullptr, nullptr);
  return result;
}

}  // namespace weft::detail
