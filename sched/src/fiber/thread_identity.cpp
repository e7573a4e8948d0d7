// The calls that ask a thread who it is. libc's own would answer for the carrier, or fail because
// the kernel does not know a virtual thread's id. Both libraries define them, weft-core too.
//
// Sanitizers call some of these while they set themselves up, before instrumented code can run.

#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstring>

#include "fiber.hpp"
#include "sched/src/glibc/handles.hpp"

#define WEFT_LIBC_CALL extern "C" __attribute__((visibility("default"), weak)) WEFT_UNSANITIZED

namespace weft::detail {
namespace {

constexpr std::size_t maxKernelName = 15;

int describeStack(const Fiber& fiber, pthread_attr_t* attributes) noexcept {
  const Stack* stack = fiber.peekStack();
  if (!stack) return ESRCH;
  pthread_attr_init(attributes);
  pthread_attr_setstack(attributes, stack->withContext().data(), stack->withContext().size());
  pthread_attr_setguardsize(attributes, Stack::guardSize);
  return pthread_attr_setdetachstate(attributes, PTHREAD_CREATE_DETACHED);
}

int rename(Fiber& fiber, const char* name) noexcept try {
  if (std::strlen(name) > maxKernelName) return ERANGE;
  fiber.rename(name);
  return 0;
} catch (const std::bad_alloc&) {
  return ENOMEM;
}

int copyName(const Fiber& fiber, char* buffer, std::size_t size) noexcept {
  if (size <= maxKernelName) return ERANGE;
  buffer[fiber.name().copy(buffer, size - 1)] = '\0';
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.

WEFT_LIBC_CALL int pthread_getattr_np(pthread_t thread, pthread_attr_t* attributes) noexcept {
  const auto* fiber = static_cast<Fiber*>(glibc::fiberOf(thread));
  return fiber ? describeStack(*fiber, attributes)
               : glibc::libcHandleCalls().getAttributes(thread, attributes);
}

WEFT_LIBC_CALL int pthread_setname_np(pthread_t thread, const char* name) noexcept {
  auto* fiber = static_cast<Fiber*>(glibc::fiberOf(thread));
  return fiber ? rename(*fiber, name) : glibc::libcHandleCalls().setName(thread, name);
}

WEFT_LIBC_CALL int pthread_getname_np(pthread_t thread, char* buffer, std::size_t size) noexcept {
  const auto* fiber = static_cast<Fiber*>(glibc::fiberOf(thread));
  return fiber ? copyName(*fiber, buffer, size)
               : glibc::libcHandleCalls().getName(thread, buffer, size);
}

// Locks that order their waiters by priority ask this, and report a failure. A virtual thread has
// no priority in the kernel, and so the answer is that of an ordinary thread.
WEFT_LIBC_CALL int pthread_getschedparam(pthread_t thread, int* policy,
                                         sched_param* parameters) noexcept {
  if (!glibc::fiberOf(thread))
    return glibc::libcHandleCalls().getScheduling(thread, policy, parameters);
  *policy = SCHED_OTHER;
  *parameters = {};
  return 0;
}

// libc would unwind the thread at its next cancellation point, which may be inside the runtime.
WEFT_LIBC_CALL int pthread_cancel(pthread_t thread) {
  return glibc::fiberOf(thread) ? ENOTSUP : glibc::libcHandleCalls().cancel(thread);
}

WEFT_LIBC_CALL pid_t gettid() noexcept {
  return weftThread.fiber ? glibc::virtualThreadId() : osThreadId();
}

// Most loggers ask for the id this way.
WEFT_LIBC_CALL long syscall(long number, ...) noexcept {
  if (number == SYS_gettid && weftThread.fiber) return glibc::virtualThreadId();
  va_list rest;
  va_start(rest, number);
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): its initialisers are evaluated in order.
  const long with[] = {va_arg(rest, long), va_arg(rest, long), va_arg(rest, long),
                       va_arg(rest, long), va_arg(rest, long), va_arg(rest, long)};
  va_end(rest);
  const long result = trapToKernel(number, with[0], with[1], with[2], with[3], with[4], with[5]);
  constexpr long maxErrorNumber = 4095;
  if (result >= 0 || result < -maxErrorNumber) return result;
  errno = static_cast<int>(-result);
  return -1;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace weft::detail
