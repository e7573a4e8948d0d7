// `syscall` can stand for a call of any of the other hooks' kinds.

#include <cstdarg>

#include "hooks/src/base/hook.hpp"
#include "hooks/src/io/close.hpp"
#include "hooks/src/sync/futex.hpp"
#include "hooks/src/thread/signal_mask.hpp"

namespace weft::hooks {
namespace {

constexpr bool isFork(long number) noexcept {
#if defined(SYS_fork)
  if (number == SYS_fork) return true;
#endif
  return number == SYS_clone || number == SYS_clone3;
}

}  // namespace

WEFT_HOOK long syscall(long number, ...) noexcept {
  // In a static link this replaces weft-core's `syscall`, and the next one is libc's.
  if (number == SYS_gettid && weftThread.fiber) return glibc::virtualThreadId();
  SystemCallArguments with{};
  va_list arguments;
  va_start(arguments, number);
  for (long& argument : with) argument = va_arg(arguments, long);
  va_end(arguments);

  auto call = [&] {
    return libc().syscall(number, with[0], with[1], with[2], with[3], with[4], with[5]);
  };
  if (number == SYS_futex) return toLibc(futexCall(with, WEFT_CALLER));
  if (number == SYS_close) {
    const Closing closing(static_cast<int>(with[0]), WEFT_CALLER);
    return call();
  }
  if (isFork(number)) return forkWithProgramMask(call);
  if (number != SYS_execve && number != SYS_execveat) return call();
  const ProgramMask inherited;
  return call();
}

}  // namespace weft::hooks
