#pragma once

// What a program that links `weft`, and not only `weft-core`, must hold itself.

#include <weft/detail/export.hpp>

#if defined(__SANITIZE_THREAD__)
#define WEFT_UNDER_TSAN
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define WEFT_UNDER_TSAN
#endif
#endif

namespace weft::hooks {

WEFT_API void anchor() noexcept;
WEFT_API int runOnce(int* control, void (*routine)());
WEFT_API int acquireGuard(void* guard);
WEFT_API void releaseGuard(void* guard) noexcept;
WEFT_API void abortGuard(void* guard) noexcept;

#if defined(WEFT_HOOKS)

// `--as-needed` drops a library that nothing names.
[[gnu::used]] inline void (*const keepLinked)() noexcept = &anchor;

#if defined(WEFT_UNDER_TSAN)
// TSan has forms of these that block the OS thread and call no other library's. Only a definition
// in the program comes before them.
#define WEFT_BEFORE_TSAN [[gnu::used, gnu::visibility("default")]] inline
WEFT_BEFORE_TSAN int programOnce(int* control, void (*routine)()) __asm__("pthread_once");
WEFT_BEFORE_TSAN int programAcquire(void* guard) __asm__("__cxa_guard_acquire");
WEFT_BEFORE_TSAN void programRelease(void* guard) __asm__("__cxa_guard_release");
WEFT_BEFORE_TSAN void programAbort(void* guard) __asm__("__cxa_guard_abort");
#undef WEFT_BEFORE_TSAN

inline int programOnce(int* control, void (*routine)()) { return runOnce(control, routine); }
inline int programAcquire(void* guard) { return acquireGuard(guard); }
inline void programRelease(void* guard) { releaseGuard(guard); }
inline void programAbort(void* guard) { abortGuard(guard); }
#endif

#endif

}  // namespace weft::hooks
