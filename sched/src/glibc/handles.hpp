#pragma once

// Thread handles and ids, of OS threads and of contexts.

#include <pthread.h>

#include "sched/src/base/for_hooks.hpp"
#include "thread_pointer.hpp"

namespace weft::detail::glibc {

/// The thread ids of contexts are at least this, and the kernel's are all below it.
inline constexpr pid_t firstVirtualThreadId = 1 << 24;

/// The fiber that owns a handle, or null if that is an OS thread's. Safe inside a sanitizer's
/// start.
WEFT_FOR_HOOKS FiberHead* fiberOf(pthread_t thread) noexcept;

/// The id in the calling fiber's descriptor, by which glibc's locks know it.
WEFT_FOR_HOOKS pid_t virtualThreadId() noexcept;

/// The kernel's id of an OS thread, or zero if that has ended. Its CPU clock encodes it.
inline pid_t kernelIdOf(pthread_t thread) noexcept {
  clockid_t clock{};
  return pthread_getcpuclockid(thread, &clock) == 0 ? ~(clock >> 3) : 0;
}

/// libc's own forms of the calls that Weft defines for its handles.
struct HandleCalls {
  decltype(&pthread_getattr_np) getAttributes;
  decltype(&pthread_setname_np) setName;
  decltype(&pthread_getname_np) getName;
  decltype(&pthread_getschedparam) getScheduling;
  decltype(&pthread_cancel) cancel;
};

const HandleCalls& libcHandleCalls() noexcept;
/// What stands for them in a fully static program.
HandleCalls staticHandleCalls(decltype(&pthread_cancel) cancel) noexcept;

}  // namespace weft::detail::glibc
