#include "handles.hpp"

#include <dlfcn.h>

#include <cerrno>

#include "sched/src/base/fatal.hpp"
#include "thread_image.hpp"

// A static program has them under these names, if its link asks for them as pkg-config says.
// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {
[[gnu::weak]] decltype(pthread_getattr_np) __pthread_getattr_np;
[[gnu::weak]] decltype(pthread_setname_np) __pthread_setname_np;
[[gnu::weak]] decltype(pthread_getname_np) __pthread_getname_np;
[[gnu::weak]] decltype(pthread_cancel) __pthread_cancel;
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

namespace weft::detail::glibc {
namespace {

constinit HandleCalls handleCalls{};
constinit bool handleCallsFound = false;

// Nothing comes next when libc was loaded first, and then the default is libc's own.
template <class Function>
WEFT_UNSANITIZED void findInLibc(Function*& found, Function* linked, const char* name) noexcept {
  found = linked ? linked : reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
  if (!found) found = reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
  if (!found)
    fatal("a static program must be linked with the flags of pkg-config --static weft-core");
}

// For a static program, where libc's form is a strong symbol and would replace Weft's.
int askKernelForScheduling(pthread_t thread, int* policy, sched_param* parameters) noexcept {
  clockid_t clock{};
  if (const int failed = pthread_getcpuclockid(thread, &clock)) return failed;
  const pid_t id = ~(clock >> 3);  // The kernel's CPUCLOCK_PID.
  *policy = sched_getscheduler(id);
  return *policy < 0 || sched_getparam(id, parameters) != 0 ? ESRCH : 0;
}

// Now, since `dlsym` takes a lock that an initialiser may hold later.
[[gnu::constructor(101)]] void findHandleCallsEarly() noexcept { libcHandleCalls(); }

}  // namespace

WEFT_UNSANITIZED const HandleCalls& libcHandleCalls() noexcept {
  if (handleCallsFound) return handleCalls;
  findInLibc(handleCalls.getAttributes, __pthread_getattr_np, "pthread_getattr_np");
  findInLibc(handleCalls.setName, __pthread_setname_np, "pthread_setname_np");
  findInLibc(handleCalls.getName, __pthread_getname_np, "pthread_getname_np");
  const bool isStatic = __pthread_cancel != nullptr;
  findInLibc(handleCalls.getScheduling, isStatic ? askKernelForScheduling : nullptr,
             "pthread_getschedparam");
  findInLibc(handleCalls.cancel, __pthread_cancel, "pthread_cancel");
  handleCallsFound = true;
  return handleCalls;
}

// Every handle lies as far from its thread's variables as the caller's does.
WEFT_UNSANITIZED FiberHead* fiberOf(pthread_t thread) noexcept {
  const auto own = reinterpret_cast<Word>(&weftThread);
  return __builtin_bit_cast(ThreadHead*, thread + (own - pthread_self()))->fiber;
}

pid_t virtualThreadId() noexcept {
  return ThreadPointer::current().at<pid_t>(ThreadImage::instance().layout().threadId);
}

}  // namespace weft::detail::glibc
