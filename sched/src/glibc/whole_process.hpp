#pragma once

// The calls in which glibc deals with all threads at once, and takes contexts for OS threads.

#include <ucontext.h>

#include <csignal>

namespace weft::detail::glibc {

/// glibc's signal for `setuid` and its kin. Its `sigaction` and `sigprocmask` refuse it, and gdb
/// passes it on in silence.
inline constexpr int setIdSignal = __SIGRTMIN + 1;

/// Gets a handler's arguments, and the address to which it returns.
using TimerHandler = void (*)(siginfo_t&, ucontext_t&, const void* restorer) noexcept;

/// `setuid` signals each OS thread until its handler has ticked it off, and the handler ticks off
/// whichever descriptor is current. This makes it run on the OS thread's own. If a timer has sent
/// the signal, `onTimer` runs instead. Call it once, after a thread has been started.
void wrapSetIdHandler(TimerHandler onTimer) noexcept;
[[nodiscard]] bool setIdHandlerIsWrapped() noexcept;

/// Makes the context that forked the child's real thread. Call it in the child.
void adoptContextAfterFork() noexcept;

}  // namespace weft::detail::glibc
