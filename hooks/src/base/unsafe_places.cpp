// Where a fiber must not be switched out, by a hook or by preemption.
//
// The allocator and the unwinder call the hooks themselves, and are told by the return address.
// The dynamic loader, a signal handler and the child of a vfork call them through other code, and
// may leave by longjmp or without returning here. So their hooks only mark the thread,
// and the next call that would park looks at its own frames to see whether that still holds.

#include <unwind.h>

#include <algorithm>
#include <bit>

#include "hook.hpp"
#include "modules.hpp"

// The linker defines these two.
// NOLINTNEXTLINE(readability-identifier-naming, modernize-avoid-c-arrays)
extern "C" [[gnu::visibility("hidden")]] const char __start_weft_handler[], __stop_weft_handler[];

namespace weft::hooks {
namespace {

// The id of the process in which the thread was marked, or zero.
WEFT_THREAD_LOCAL long markedInProcess = 0;

// With SA_NODEFER, a handler's mask does not give it away.
WEFT_THREAD_LOCAL bool markedByHandler = false;

// Whether the thread's latest child has called `isFirstCallInChild`.
WEFT_THREAD_LOCAL bool childHasCalled = false;

bool insideLoaderOrHandler() noexcept {
  bool inside = false;
  _Unwind_Backtrace(
      [](_Unwind_Context* frame, void* found) {
        int interrupted = 0;
        const auto* code = std::bit_cast<const void*>(_Unwind_GetIPInfo(frame, &interrupted));
        if (!interrupted && !systemModules.loader.contains(code)) return _URC_NO_REASON;
        *static_cast<bool*>(found) = true;
        return _URC_END_OF_STACK;
      },
      &inside);
  return inside;
}

[[gnu::noinline]] bool inUnsafeContext() noexcept {
  // Cleared first, since the unwinder calls hooks too.
  const long process = std::exchange(markedInProcess, 0);
  const NoParking meanwhile;
  const bool holds = process != systemCall(SYS_getpid) || insideLoaderOrHandler();
  if (holds) markedInProcess = process;
  markedByHandler = markedByHandler && holds;
  return holds;
}

void markMaybeUnsafe() noexcept {
  if (callingFiber()) markedInProcess = systemCall(SYS_getpid);
}

using Handler = void (*)(int, siginfo_t*, void*);

// Written by whoever sets the signal's action.
constinit std::array<std::atomic<Handler>, NSIG> programHandlers{};

// A handler without SA_SIGINFO ignores the last two arguments.
[[gnu::section("weft_handler")]] void handleSignal(int signal, siginfo_t* information,
                                                   void* context) {
  const bool wasInHandler = markedByHandler;
  markedByHandler = true;
  asm volatile("" : : : "memory");
  const long before = std::exchange(markedInProcess, systemCall(SYS_getpid));
  programHandlers[signal].load()(signal, information, context);
  markedInProcess = before;
  asm volatile("" : : : "memory");
  markedByHandler = wasInHandler;
}

// Calls `install(handler)`, which returns the one before, with `handleSignal` in between.
template <class Install>
sighandler_t installWrapped(int signal, sighandler_t handler, Install install) noexcept {
  const bool reachesCarriers = std::find(synchronousSignals.begin(), synchronousSignals.end(),
                                         signal) != synchronousSignals.end();
  if (!reachesCarriers) return install(handler);
  const auto wrapper = std::bit_cast<sighandler_t>(&handleSignal);
  const auto wrappedBefore = std::bit_cast<sighandler_t>(programHandlers[signal].load());
  if (handler != SIG_DFL && handler != SIG_IGN && handler != SIG_ERR && handler != wrapper) {
    programHandlers[signal].store(std::bit_cast<Handler>(std::exchange(handler, wrapper)));
  }
  const sighandler_t before = install(handler);
  return before == wrapper ? wrappedBefore : before;
}

}  // namespace

bool mayPark(const Parker& fiber, const void* caller) noexcept {
  return fiber.parks() && !CriticalSection::active() && !systemModules.allocator.contains(caller) &&
         !systemModules.unwinder.contains(caller) && (markedInProcess == 0 || !inUnsafeContext());
}

void prepareForChild() noexcept {
  if (!callingFiber() || inChildOfFiber()) return;
  markMaybeUnsafe();
  childHasCalled = false;
}

bool inChildOfFiber() noexcept {
  return markedInProcess != 0 && markedInProcess != systemCall(SYS_getpid);
}

bool isFirstCallInChild() noexcept { return !std::exchange(childHasCalled, true); }

bool inHandlerOnFiber() noexcept {
  return markedByHandler && (CriticalSection::active() || inUnsafeContext());
}

bool inHandlerOnRuntimeThread() noexcept {
  return callingFiber() ? inHandlerOnFiber() : markedByHandler && programSignalMask().has_value();
}

// glibc's malloc is using its carrier's cache, and waiters for these libraries' locks cannot park.
// A handler would return with another carrier's alternate stack.
bool isSafeToPreempt(const void* instruction) noexcept {
  const bool inHandler =
      markedByHandler || (instruction >= __start_weft_handler && instruction < __stop_weft_handler);
  return !inHandler && !systemModules.libc.contains(instruction) &&
         !systemModules.loader.contains(instruction) &&
         !systemModules.allocator.contains(instruction) &&
         !systemModules.unwinder.contains(instruction);
}

WEFT_HOOK int sigaction(int signal, const struct sigaction* action,
                        struct sigaction* before) noexcept {
  struct sigaction wanted {};
  if (action) wanted = *action;
  int result = 0;
  const sighandler_t last = installWrapped(signal, wanted.sa_handler, [&](sighandler_t handler) {
    wanted.sa_handler = handler;
    result = libc().sigaction(signal, action ? &wanted : nullptr, before);
    return result == 0 && before ? before->sa_handler : SIG_ERR;
  });
  if (result == 0 && before) before->sa_handler = last;
  return result;
}

WEFT_HOOK sighandler_t signal(int signal, sighandler_t handler) noexcept {
  return installWrapped(signal, handler,
                        [signal](sighandler_t wanted) { return libc().signal(signal, wanted); });
}

// In strict ISO C, `signal` stands for this.
WEFT_HOOK sighandler_t sysv_signal(int signal, sighandler_t handler) noexcept {
  return installWrapped(signal, handler, [signal](sighandler_t wanted) {
    return libc().sysv_signal(signal, wanted);
  });
}

WEFT_ALIAS(__sysv_signal, sysv_signal);
WEFT_ALIAS(bsd_signal, signal);

// These two must end in a jump. dlopen searches its caller's run path, and the child of a vfork
// would overwrite a frame that the parent has yet to return through.

WEFT_HOOK void* dlopen(const char* path, int flags) noexcept {
  markMaybeUnsafe();
  return libc().dlopen(path, flags);
}

WEFT_HOOK pid_t forkSharingMemory() noexcept __asm__("vfork");

pid_t forkSharingMemory() noexcept {
  prepareForChild();
  return libc().vfork();
}

WEFT_HOOK int dlclose(void* library) noexcept {
  markMaybeUnsafe();
  return libc().dlclose(library);
}

}  // namespace weft::hooks
