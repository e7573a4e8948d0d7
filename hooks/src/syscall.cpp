// `syscall` can stand for a call of any of the other hooks' kinds.

#include <cstdarg>

#include "hooks/src/base/hook.hpp"
#include "hooks/src/io/close.hpp"
#include "hooks/src/sync/futex.hpp"

namespace weft::hooks {

WEFT_HOOK long syscall(long number, ...) noexcept {
  SystemCallArguments with{};
  va_list arguments;
  va_start(arguments, number);
  for (long& argument : with) argument = va_arg(arguments, long);
  va_end(arguments);

  if (number == SYS_futex) return toLibc(futexCall(with, WEFT_CALLER));
  if (number == SYS_close) beforeClosing(static_cast<int>(with[0]), WEFT_CALLER);
  return libc().syscall(number, with[0], with[1], with[2], with[3], with[4], with[5]);
}

}  // namespace weft::hooks
