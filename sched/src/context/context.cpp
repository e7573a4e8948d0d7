#include "context.hpp"

#include <cxxabi.h>

#include <cerrno>

#include "sched/src/base/opaque.hpp"
#include "sched/src/scheduler/carrier.hpp"

namespace weft::detail {

extern "C" [[gnu::used]] void weftEnterFiber() noexcept {
  if (__sanitizer_finish_switch_fiber) [[unlikely]] {
    __sanitizer_finish_switch_fiber(nullptr, nullptr, nullptr);
  }
  Carrier::fiberMain();
}

void ContextSwitcher::attach(Context& own) noexcept {
  slots_ = {&errno, reinterpret_cast<ExceptionState*>(abi::__cxa_get_globals())};
  if (__tsan_get_current_fiber) own.sanitizerState = __tsan_get_current_fiber();
  weftJump(&own, &own, &slots_, {});  // Goes nowhere, and fills it in.
  firstControls_ = own.floatingPointControls;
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

WEFT_OPAQUE int ContextSwitcher::uncaughtExceptions() const noexcept {
  return static_cast<int>(slots_.exceptions->uncaught);
}

[[gnu::noinline]] SwitchResult ContextSwitcher::switchSanitized(Context& from, Context& to,
                                                                std::span<std::byte> toStack,
                                                                Leaving leaving,
                                                                SwitchResult baton) noexcept {
  if (__sanitizer_start_switch_fiber) {
    __sanitizer_start_switch_fiber(leaving == Leaving::forGood ? nullptr : &from.sanitizerState,
                                   toStack.data(), toStack.size());
  }
  // Flags 0 order the two contexts, as they truly are: both use this thread's thread_locals.
  if (__tsan_switch_to_fiber) __tsan_switch_to_fiber(to.sanitizerState, 0);
  baton = switchPlainly(from, to, baton);
  if (__sanitizer_finish_switch_fiber)
    __sanitizer_finish_switch_fiber(from.sanitizerState, nullptr, nullptr);
  return baton;
}

}  // namespace weft::detail
