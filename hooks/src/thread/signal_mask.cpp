// Weft's threads block asynchronous signals, which the program's threads and children must not
// inherit. A mask that a fiber sets is its own.

#include "signal_mask.hpp"

#include <alloca.h>

#include <cstdarg>

#include "hooks/src/base/hook.hpp"

namespace weft::hooks {
namespace {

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

std::optional<sigset_t> maskForChildren() noexcept {
  return activation.load() == Activation::on ? programSignalMask() : std::nullopt;
}

ProgramMask::ProgramMask(const std::optional<sigset_t>& mask) noexcept {
  const bool weftsOwn =
      mask && (callingFiber() || exchangeSignalMask(nullptr) == runtimeSignalMask());
  if (weftsOwn) before_ = exchangeSignalMask(&*mask);
}

ProgramMask::~ProgramMask() {
  if (before_) exchangeSignalMask(&*before_);
}

WEFT_HOOK int pthread_sigmask(int how, const sigset_t* wanted, sigset_t* before) noexcept {
  return callingFiber() ? changeFibersMask(how, wanted, before)
                        : libc().pthread_sigmask(how, wanted, before);
}

WEFT_HOOK int sigprocmask(int how, const sigset_t* wanted, sigset_t* before) noexcept {
  return callingFiber() ? toLibc<int>(-changeFibersMask(how, wanted, before))
                        : libc().sigprocmask(how, wanted, before);
}

// Weft starts its own threads off any fiber.
WEFT_HOOK int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                             void* (*body)(void*), void* argument) noexcept {
  if (!callingFiber()) return libc().pthread_create(thread, attributes, body, argument);

  const ProgramMask inherited;
  return libc().pthread_create(thread, attributes, body, argument);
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
