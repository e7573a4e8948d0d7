#pragma once

// What glibc does when an OS thread starts and ends, for a thread context.

#include <pthread.h>

#include <clocale>
#include <csetjmp>

#include "sched/src/base/for_hooks.hpp"
#include "thread_pointer.hpp"

namespace weft::detail::glibc {

/// Points the calling thread's tables of characters at those of the last `setlocale`.
inline void takeUpGlobalLocale() noexcept { uselocale(LC_GLOBAL_LOCALE); }

enum class Keys : bool {
  ofProgram,  ///< All but those of a sanitizer, and of an allocator whose state outlives the
              ///< thread.
  all,        ///< All but those of a sanitizer.
};

/// Whether the calling thread has set a key since their destructors last ran.
[[nodiscard]] bool hasKeyValues() noexcept;
/// Runs the calling thread's key destructors, for as many rounds as POSIX asks. Returns whether any
/// ran.
bool runKeyDestructors(Keys which) noexcept;
/// Frees the blocks in which a thread that is not running has its values of the later keys.
void freeKeyBlocks(ThreadPointer thread) noexcept;

/// Frees the calling thread's resolver and `dlerror` state.
void freeLibcState() noexcept;
/// Marks the robust mutexes that the calling thread still holds as having lost their owner.
void abandonRobustMutexes() noexcept;
/// Marks one robust mutex so, wakes a waiter, and takes it off its owner's list.
WEFT_FOR_HOOKS void abandonRobustMutex(pthread_mutex_t& mutex) noexcept;

/// Marks the outermost frame of a context, beyond which `pthread_exit` does not unwind.
union ExitPoint {
  __pthread_unwind_buf_t unwinding;
  __jmp_buf_tag jump;
};

/// Sets it, and gives false. Like `setjmp` it returns again, with true, if the unwinding gets here.
#define WEFT_SET_EXIT_POINT(point) \
  (__sigsetjmp(&(point).jump, 0) != 0 || (::weft::detail::glibc::registerExitPoint(point), false))

void registerExitPoint(ExitPoint& point) noexcept;

/// Lets the unwinding that `pthread_exit` began end in the present handler, which otherwise would
/// have to rethrow it. Call it in a `catch (abi::__forced_unwind&)`.
void stopForcedUnwind() noexcept;

}  // namespace weft::detail::glibc
