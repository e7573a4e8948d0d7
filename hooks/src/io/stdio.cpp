// Each hook takes its stream's lock in a way that parks, and libc then takes it again, recursively.
//
// The hooks get their names in assembly, since libc's headers rename some of these functions and
// define others inline.

#include "hooks/src/base/hook.hpp"
#include "stdio_lock.hpp"

namespace weft::hooks {

// NOLINTBEGIN(bugprone-macro-parentheses, bugprone-reserved-identifier)
#define WEFT_DEFINE(Result, name, stream, parameters, arguments)                 \
  static Result guarded_##name(const void* caller WEFT_AFTER_COMMA parameters) { \
    const StdioGuard guard(stream, caller);                                      \
    return libc().name arguments;                                                \
  }                                                                              \
  WEFT_HOOK Result hook_##name parameters __asm__(#name);                        \
  Result hook_##name parameters {                                                \
    if (!callingFiber()) return libc().name arguments;                           \
    return guarded_##name(WEFT_CALLER WEFT_AFTER_COMMA arguments);               \
  }
#define WEFT_AFTER_COMMA(...) __VA_OPT__(, ) __VA_ARGS__
WEFT_STREAM_FUNCTIONS(WEFT_DEFINE)
#undef WEFT_DEFINE

#define WEFT_DEFINE(name, listForm, parameters, arguments)                                \
  WEFT_HOOK int hook_##name(WEFT_SPREAD parameters, ...) __asm__(#name);                  \
  int hook_##name(WEFT_SPREAD parameters, ...) {                                          \
    va_list list;                                                                         \
    va_start(list, f);                                                                    \
    const int result = callingFiber()                                                     \
                           ? guarded_##listForm(WEFT_CALLER, WEFT_SPREAD arguments, list) \
                           : libc().listForm(WEFT_SPREAD arguments, list);                \
    va_end(list);                                                                         \
    return result;                                                                        \
  }
WEFT_VARIADIC_STREAM_FUNCTIONS(WEFT_DEFINE)
#undef WEFT_DEFINE
#undef WEFT_AFTER_COMMA
// NOLINTEND(bugprone-macro-parentheses, bugprone-reserved-identifier)

}  // namespace weft::hooks
