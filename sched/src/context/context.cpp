#include "context.hpp"

#include <cxxabi.h>

#include <algorithm>

#include "fcontext.hpp"
#include "sched/src/glibc/thread_image.hpp"

namespace weft::detail {

extern "C" {
[[gnu::tls_model("initial-exec")]] __thread ThreadHead weftThread{};
}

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

namespace {

constinit std::atomic<ContextSwitcher::Entry> entryFunction{
    nullptr};  // Each carrier stores the same.

// A sanitizer finds its state by the lent words, so none of its code may run in between.
[[gnu::noinline]] WEFT_UNSANITIZED void changeThreadPointer(glibc::ThreadPointer from,
                                                            glibc::ThreadPointer to) noexcept {
  glibc::ThreadImage::instance().lend(from, to);
  to.install();
}

}  // namespace

extern "C" [[gnu::noinline]] WEFT_UNSANITIZED void weftFiberEntry(
    fcontext::transfer_t transfer) noexcept {
#if defined(__x86_64__)
  asm volatile(".cfi_undefined rip");
#else
  asm volatile(".cfi_undefined x30");
#endif
  *static_cast<void* volatile*>(__builtin_frame_address(0)) = nullptr;
  if (__sanitizer_finish_switch_fiber) [[unlikely]]
    __sanitizer_finish_switch_fiber(nullptr, nullptr, nullptr);
  entryFunction.load(std::memory_order_relaxed)(
      {transfer.fctx, reinterpret_cast<std::uintptr_t>(transfer.data)});
  __builtin_trap();
}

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

int uncaughtExceptions() noexcept {
  // The Itanium C++ ABI's `__cxa_eh_globals`, as libstdc++ and libc++abi lay it out.
  struct Exceptions {
    void* caught;
    unsigned uncaught;
  };
  if (!weftThread.exceptions) [[unlikely]]
    weftThread.exceptions = abi::__cxa_get_globals();
  return static_cast<int>(static_cast<const Exceptions*>(weftThread.exceptions)->uncaught);
}

void ContextSwitcher::attach(Context& own, Entry entry) noexcept {
  entryFunction.store(entry, std::memory_order_relaxed);
  own.threadPointer = glibc::ThreadPointer::current();
  if (__tsan_get_current_fiber) own.sanitizerState = __tsan_get_current_fiber();
  initialControls_ = FloatingPointControls::current();

  const std::vector<glibc::Offset>& lent = glibc::ThreadImage::instance().probe().lentWords;
  usual_ = !sanitized_ && glibc::threadPointerIsWritable && lent.size() <= lentWords_.size();
  lentWords_.fill(own.threadPointer.offsetOf(&weftThread.carrier));  // The same on both sides.
  if (usual_) std::ranges::copy(lent, lentWords_.begin());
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

[[gnu::noinline]] SwitchResult ContextSwitcher::switchCarefully(Context& from, Context& to,
                                                                std::span<std::byte> toStack,
                                                                Leaving leaving,
                                                                std::uintptr_t message) noexcept {
  if (__sanitizer_start_switch_fiber) {
    __sanitizer_start_switch_fiber(leaving == Leaving::forGood ? nullptr : &from.sanitizerState,
                                   toStack.data(), toStack.size());
  }
  // Flags 0 order the two contexts, as they truly are: both use their carrier's state.
  if (__tsan_switch_to_fiber) __tsan_switch_to_fiber(to.sanitizerState, 0);
  changeThreadPointer(from.threadPointer, to.threadPointer);
  const SwitchResult result = switchStacks(to, message);
  if (__sanitizer_finish_switch_fiber)
    __sanitizer_finish_switch_fiber(from.sanitizerState, nullptr, nullptr);
  return result;
}

}  // namespace weft::detail
