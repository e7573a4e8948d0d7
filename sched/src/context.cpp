#include "context.hpp"

#include <cxxabi.h>

#include <boost/context/detail/fcontext.hpp>
#include <cerrno>

#include "carrier.hpp"
#include "opaque.hpp"
#include "sanitizers.hpp"

namespace weft::detail {
namespace {

namespace fcontext = boost::context::detail;

// A jump hands the departed context's stack pointer to the one that arrives.
[[gnu::always_inline]] inline void arrive(fcontext::transfer_t transfer, void* fakeStack) noexcept {
  if (__sanitizer_finish_switch_fiber) [[unlikely]] {
    __sanitizer_finish_switch_fiber(fakeStack, nullptr, nullptr);
  }
  static_cast<Context*>(transfer.data)->stackPointer = transfer.fctx;
}

}  // namespace

// See jump.S.
extern "C" {
fcontext::transfer_t weftJump(fcontext::fcontext_t target, void* data,
                              decltype(&fcontext::jump_fcontext) jump) noexcept;
void weftFiberEntry(fcontext::transfer_t transfer) noexcept;

[[gnu::used]] void weftEnterFiber(fcontext::transfer_t transfer) noexcept {
  arrive(transfer, nullptr);
  Carrier::fiberMain();
}
}

void ContextSwitcher::attach(Context& own) noexcept {
  errno_ = &errno;
  exceptions_ = reinterpret_cast<ExceptionState*>(abi::__cxa_get_globals());
  if (__tsan_get_current_fiber) own.sanitizerState = __tsan_get_current_fiber();
#if defined(__x86_64__)
  asm volatile("stmxcsr %0; fnstcw %1" : "=m"(sseControl_), "=m"(x87Control_));
#endif
}

void ContextSwitcher::resetFloatingPoint() const noexcept {
#if defined(__x86_64__)
  asm volatile("ldmxcsr %0; fldcw %1" : : "m"(sseControl_), "m"(x87Control_));
#endif
}

void ContextSwitcher::create(Context& context, std::span<std::byte> stack,
                             const char* name) noexcept {
  context.stackPointer =
      fcontext::make_fcontext(stack.data() + stack.size(), stack.size(), weftFiberEntry);
  context.exceptions = {};
  context.savedErrno = 0;
  context.sanitizerState = nullptr;
  if (__tsan_create_fiber) [[unlikely]] {
    context.sanitizerState = __tsan_create_fiber(0);
    __tsan_set_fiber_name(context.sanitizerState, name);
  }
}

void ContextSwitcher::destroy(Context& context, std::span<std::byte> stack) noexcept {
  if (__tsan_destroy_fiber) [[unlikely]]
    __tsan_destroy_fiber(context.sanitizerState);
  if (__asan_unpoison_memory_region) [[unlikely]] {
    // The last frames never returned, so their red zones are still marked.
    auto* lowest = static_cast<std::byte*>(context.stackPointer);
    __asan_unpoison_memory_region(lowest,
                                  static_cast<std::size_t>(stack.data() + stack.size() - lowest));
  }
}

WEFT_OPAQUE void ContextSwitcher::swapThreadState(Context& from, const Context& to) const noexcept {
  from.savedErrno = *errno_;
  from.exceptions = *exceptions_;
  *errno_ = to.savedErrno;
  *exceptions_ = to.exceptions;
}

WEFT_OPAQUE int ContextSwitcher::uncaughtExceptions() const noexcept {
  return static_cast<int>(exceptions_->uncaught);
}

void ContextSwitcher::switchTo(Context& from, Context& to, std::span<std::byte> toStack,
                               Leaving leaving) noexcept {
  swapThreadState(from, to);
  void* const target = to.stackPointer;
  if (__sanitizer_start_switch_fiber) [[unlikely]] {
    __sanitizer_start_switch_fiber(leaving == Leaving::forGood ? nullptr : &from.sanitizerState,
                                   toStack.data(), toStack.size());
  }
  // Flags 0 order the two contexts, as they truly are: both use this thread's thread_locals.
  if (__tsan_switch_to_fiber) [[unlikely]]
    __tsan_switch_to_fiber(to.sanitizerState, 0);
  const fcontext::transfer_t transfer = weftJump(target, &from, fcontext::jump_fcontext);
  arrive(transfer, from.sanitizerState);
}

}  // namespace weft::detail
