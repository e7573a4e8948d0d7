// Weft's threads block asynchronous signals, which the program's threads and children must not
// inherit. A mask that a fiber sets is its own.

#include "signal_mask.hpp"

#include <alloca.h>

#include <cstdarg>

#include "hooks/src/base/hook.hpp"

namespace weft::hooks {
namespace {

// The child of a vfork starts with its carrier's mask, since that hook cannot run in the child. It
// gets the fiber's at its first call that concerns the mask, which is the kernel's from then on.
bool isChildWithOwnMask() noexcept {
  if (!inChildOfFiber()) return false;
  if (isFirstCallInChild()) {
    const sigset_t inherited = *programSignalMask();
    exchangeSignalMask(&inherited);
  }
  return true;
}

// What a handler does to the mask lasts only until it returns, which the kernel sees to.
bool usesFibersMask() noexcept {
  return callingFiber() && !isChildWithOwnMask() && !inHandlerOnFiber();
}

// A fiber starts from the program's mask.
int changeFibersMask(int how, const sigset_t* change, sigset_t* before) noexcept {
  if (change && how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK) return EINVAL;
  sigset_t mask = *programSignalMask();
  const std::uint64_t old = mask.__val[0];
  if (change) {
    const std::uint64_t bits = change->__val[0];
    mask.__val[0] = how == SIG_BLOCK ? old | bits : how == SIG_UNBLOCK ? old & ~bits : bits;
    setOwnSignalMask(mask);
  }
  if (before) before->__val[0] = old;
  return 0;
}

// Returns `send()`. A signal that only the carrier blocks would stay pending there, and never reach
// the fiber.
template <class Send>
int signalSelf(int signal, Send send) noexcept {
  const std::optional<sigset_t> mask = callingFiber() ? maskForChildren() : std::nullopt;
  const bool onlyCarrierBlocks = mask && signal > 0 && signal < NSIG &&
                                 (runtimeSignalMask() & ~mask->__val[0] & signalBit(signal));
  if (!onlyCarrierBlocks) return send();
  const NoParking handlerRunsInThere;
  const std::uint64_t before = changeSignalMask(SIG_UNBLOCK, signalBit(signal));
  const int result = send();
  exchangeSignalMask(&before);
  return result;
}

template <class Spawn>
int spawnWithProgramMask(const posix_spawnattr_t* given, Spawn spawn) {
  const std::optional<sigset_t> mask = maskForChildren();
  short flags = 0;
  if (given) posix_spawnattr_getflags(given, &flags);
  if (!mask || (flags & POSIX_SPAWN_SETSIGMASK)) return spawn(given);
  posix_spawnattr_t attributes;
  if (given) {
    attributes = *given;  // In glibc it is plain data.
  } else {
    posix_spawnattr_init(&attributes);
  }
  posix_spawnattr_setflags(&attributes, static_cast<short>(flags | POSIX_SPAWN_SETSIGMASK));
  posix_spawnattr_setsigmask(&attributes, &*mask);
  return spawn(&attributes);
}

// These calls come with glibc 2.39, whichever one Weft was built with.
int spawnWithPidfd(const char* call, int* child, const char* program,
                   const posix_spawn_file_actions_t* actions, const posix_spawnattr_t* given,
                   char* const* arguments, char* const* environment) {
  auto* spawn = reinterpret_cast<decltype(&posix_spawn)>(dlsym(RTLD_NEXT, call));
  if (!spawn) {
    dlerror();  // The program's next call must not see this miss.
    return ENOSYS;
  }
  return spawnWithProgramMask(given, [=](const posix_spawnattr_t* attributes) {
    return spawn(child, program, actions, attributes, arguments, environment);
  });
}

// Calls `exec(arguments, rest)` with the list as an array. After a vfork it must not allocate.
template <class Exec>
int execWithList(const char* first, va_list rest, Exec exec) noexcept {
  va_list counted;
  va_copy(counted, rest);
  std::size_t count = 1;
  for (const char* next = first; next; next = va_arg(counted, const char*)) ++count;
  va_end(counted);
  auto** arguments = static_cast<char**>(alloca(count * sizeof(char*)));
  arguments[0] = const_cast<char*>(first);
  for (std::size_t i = 1; i < count; ++i) arguments[i] = va_arg(rest, char*);
  return exec(arguments, rest);
}

}  // namespace

// A `blocking` call, or the child of a fork, may have set a mask that is not Weft's.
std::optional<sigset_t> maskForChildren() noexcept {
  if (activation.load() != Activation::on) return std::nullopt;
  if (callingFiber()) return isChildWithOwnMask() ? std::nullopt : programSignalMask();
  const std::optional<sigset_t> mask = programSignalMask();
  return mask && exchangeSignalMask(nullptr) == runtimeSignalMask() ? mask : std::nullopt;
}

// The child of a vfork has no `mask`, and so leaves no ban on its parent when it calls exec.
ProgramMask::ProgramMask(const std::optional<sigset_t>& mask) noexcept {
  if (!mask) return;
  if (callingFiber()) staysOnItsCarrier_.emplace();
  before_ = exchangeSignalMask(&*mask);
}

ProgramMask::~ProgramMask() {
  if (before_) exchangeSignalMask(&*before_);
}

WEFT_HOOK int pthread_sigmask(int how, const sigset_t* wanted, sigset_t* before) noexcept {
  return usesFibersMask() ? changeFibersMask(how, wanted, before)
                          : libc().pthread_sigmask(how, wanted, before);
}

WEFT_HOOK int sigprocmask(int how, const sigset_t* wanted, sigset_t* before) noexcept {
  return usesFibersMask() ? toLibc<int>(-changeFibersMask(how, wanted, before))
                          : libc().sigprocmask(how, wanted, before);
}

WEFT_HOOK int raise(int signal) noexcept {
  return signalSelf(signal, [signal] { return libc().raise(signal); });
}

WEFT_HOOK int pthread_kill(pthread_t thread, int signal) noexcept {
  auto send = [=] { return libc().pthread_kill(thread, signal); };
  return pthread_equal(thread, pthread_self()) ? signalSelf(signal, send) : send();
}

WEFT_HOOK pid_t _Fork() noexcept { return forkWithProgramMask(libc()._Fork); }

WEFT_HOOK int clone(int (*body)(void*), void* stack, int flags, void* argument, ...) noexcept {
  va_list rest;
  va_start(rest, argument);
  auto* parentsId = va_arg(rest, pid_t*);
  auto* threadPointer = va_arg(rest, void*);
  auto* childsId = va_arg(rest, pid_t*);
  va_end(rest);
  return forkWithProgramMask([=] {
    return libc().clone(body, stack, flags, argument, parentsId, threadPointer, childsId);
  });
}

WEFT_HOOK int wordexp(const char* words, wordexp_t* expanded, int flags) {
  const ProgramMask inherited;
  return libc().wordexp(words, expanded, flags);
}

WEFT_HOOK FILE* popen(const char* command, const char* type) {
  const ProgramMask inherited;
  return libc().popen(command, type);
}

WEFT_HOOK int posix_spawn(pid_t* child, const char* path, const posix_spawn_file_actions_t* actions,
                          const posix_spawnattr_t* given, char* const* arguments,
                          char* const* environment) {
  return spawnWithProgramMask(given, [=](const posix_spawnattr_t* attributes) {
    return libc().posix_spawn(child, path, actions, attributes, arguments, environment);
  });
}

WEFT_HOOK int posix_spawnp(pid_t* child, const char* file,
                           const posix_spawn_file_actions_t* actions,
                           const posix_spawnattr_t* given, char* const* arguments,
                           char* const* environment) {
  return spawnWithProgramMask(given, [=](const posix_spawnattr_t* attributes) {
    return libc().posix_spawnp(child, file, actions, attributes, arguments, environment);
  });
}

WEFT_HOOK int pidfd_spawn(int* child, const char* path, const posix_spawn_file_actions_t* actions,
                          const posix_spawnattr_t* given, char* const* arguments,
                          char* const* environment) {
  return spawnWithPidfd("pidfd_spawn", child, path, actions, given, arguments, environment);
}

WEFT_HOOK int pidfd_spawnp(int* child, const char* file, const posix_spawn_file_actions_t* actions,
                           const posix_spawnattr_t* given, char* const* arguments,
                           char* const* environment) {
  return spawnWithPidfd("pidfd_spawnp", child, file, actions, given, arguments, environment);
}

WEFT_HOOK int execveat(int directory, const char* path, char* const* arguments,
                       char* const* environment, int flags) noexcept {
  const ProgramMask inherited;
  return libc().execveat(directory, path, arguments, environment, flags);
}

WEFT_HOOK int execve(const char* path, char* const* arguments, char* const* environment) noexcept {
  const ProgramMask inherited;
  return libc().execve(path, arguments, environment);
}

WEFT_HOOK int execvpe(const char* file, char* const* arguments, char* const* environment) noexcept {
  const ProgramMask inherited;
  return libc().execvpe(file, arguments, environment);
}

WEFT_HOOK int fexecve(int program, char* const* arguments, char* const* environment) noexcept {
  const ProgramMask inherited;
  return libc().fexecve(program, arguments, environment);
}

WEFT_HOOK int execv(const char* path, char* const* arguments) noexcept {
  return execve(path, arguments, environ);
}

WEFT_HOOK int execvp(const char* file, char* const* arguments) noexcept {
  return execvpe(file, arguments, environ);
}

WEFT_HOOK int execl(const char* path, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result =
      execWithList(first, rest, [path](char** all, va_list) { return execv(path, all); });
  va_end(rest);
  return result;
}

WEFT_HOOK int execlp(const char* file, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result =
      execWithList(first, rest, [file](char** all, va_list) { return execvp(file, all); });
  va_end(rest);
  return result;
}

WEFT_HOOK int execle(const char* path, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = execWithList(first, rest, [path](char** all, va_list last) {
    return execve(path, all, va_arg(last, char**));
  });
  va_end(rest);
  return result;
}

}  // namespace weft::hooks
