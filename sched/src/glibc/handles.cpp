#include "handles.hpp"

#include <dlfcn.h>

#include "sched/src/base/fatal.hpp"
#include "thread_image.hpp"

// Only a fully static program has this name, which its `pthread_create` brings in.
// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {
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
WEFT_UNSANITIZED void findInLibc(Function*& found, const char* name) noexcept {
  found = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
  if (!found) found = reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
  if (!found) fatal("libc lacks a call for its threads' handles");
}

// Now, since `dlsym` takes a lock that an initialiser may hold later.
[[gnu::constructor(101)]] void findHandleCallsEarly() noexcept { libcHandleCalls(); }

}  // namespace

WEFT_UNSANITIZED const HandleCalls& libcHandleCalls() noexcept {
  if (handleCallsFound) return handleCalls;
  if (__pthread_cancel) {
    handleCalls = staticHandleCalls(__pthread_cancel);
  } else {
    findInLibc(handleCalls.getAttributes, "pthread_getattr_np");
    findInLibc(handleCalls.setName, "pthread_setname_np");
    findInLibc(handleCalls.getName, "pthread_getname_np");
    findInLibc(handleCalls.getScheduling, "pthread_getschedparam");
    findInLibc(handleCalls.cancel, "pthread_cancel");
  }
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
