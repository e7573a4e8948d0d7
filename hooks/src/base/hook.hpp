#pragma once

// What every hook starts with: who is calling, and whether the call may park.
//
// A call that may not park goes to libc as it came. One that may is made with raw system calls, and
// reaches errno only through `toLibc`.

#include <atomic>
#include <cerrno>
#include <weft/no_parking.hpp>

#include "libc.hpp"
#include "sched/internal/hooks_api.hpp"

/// Weak, so that a fully static program gets as far as being told what is wrong.
#define WEFT_HOOK extern "C" __attribute__((visibility("default"), weak))

/// Gives a hook one of glibc's other names for it.
#define WEFT_ALIAS(other, name) __asm__(".weak " #other "\n.set " #other ", " #name)

#define WEFT_CALLER __builtin_return_address(0)

namespace weft::hooks {

using namespace detail;

enum class Activation : std::uint8_t {
  loading,  ///< Before this library's constructor.
  on,
  off,  ///< They cannot work in this program, which has been told so.
};

extern __attribute__((visibility("hidden"))) std::atomic<Activation> activation;  // Written once.

/// Null on an ordinary thread, and unless the hooks are on.
inline Parker* callingFiber() noexcept {
  return activation.load() == Activation::on ? Parker::ofCurrentFiber() : nullptr;
}

/// False under `NoParking`, and where a switch would break the code that is running: in the
/// runtime's critical sections, the allocator, the unwinder, the dynamic loader, a signal handler
/// or the child of a vfork.
bool mayPark(const Parker& fiber, const void* caller) noexcept;

/// Whether the calling fiber may be preempted at that instruction. For a signal handler.
bool isSafeToPreempt(const void* instruction) noexcept;

/// Call it before making a child process that goes on in this program. If the caller is a fiber,
/// the child's hooks then know that it is not that fiber.
void prepareForChild() noexcept;

/// Whether the caller is such a child of a fiber. It may share the fiber's memory, and must then
/// leave the fiber's state alone.
bool inChildOfFiber() noexcept;

/// True for the first call in each such child.
bool isFirstCallInChild() noexcept;

/// Whether the calling fiber is in the handler of a signal that reaches carriers.
bool inHandlerOnFiber() noexcept;

/// The same for any of Weft's own OS threads, whether it runs a fiber or not.
bool inHandlerOnRuntimeThread() noexcept;

inline bool mayPark(const void* caller) noexcept {
  const Parker* fiber = callingFiber();
  return fiber && mayPark(*fiber, caller);
}

/// Turns a result or a negated error number into libc's result and errno.
template <class Result = long>
Result toLibc(long result) noexcept {
  if (result >= 0) return static_cast<Result>(result);
  errno = static_cast<int>(-result);
  return -1;
}

/// The reverse, for a call that a pool thread makes.
inline long fromLibc(long result) noexcept { return result < 0 ? -errno : result; }

/// For a wait that has timed out, perhaps without parking. A loop of those must let others run.
inline void yieldAfterTimeout() noexcept { yieldIfSliceExpired(); }

/// Whether a Weft wait would throw now.
inline bool mustStop() noexcept { return Parker::current().mustStop(); }

}  // namespace weft::hooks
