// Starting children, waiting for them, and ending this process.

#include "hook.hpp"
#include "io/src/child_exit.hpp"
#include "sched/src/long_wait.hpp"
#include "sched/src/os_thread.hpp"
#include "sched/src/runtime_hooks.hpp"

namespace weft::hooks {
namespace {

// `reap(options)` gives zero if no child has changed. Only the end of a known child has an event.
template <class Reap>
long waitForChild(std::optional<pid_t> child, int options, Reap reap) noexcept {
  const long ready = reap(options | WNOHANG);
  if (ready != 0 || (options & WNOHANG)) return ready;
  if (child && !(options & (WSTOPPED | WCONTINUED))) {
    const Uncancellable runsItsCourse;
    awaitChildExit(*child, {});
    if (const long ended = reap(options | WNOHANG)) return ended;
  }
  return callThatMayWaitLong([&] { return reap(options); });
}

pid_t waitOnFiber(pid_t which, int* status, int options, rusage* usage) noexcept {
  return toLibc<pid_t>(
      waitForChild(which > 0 ? std::optional(which) : std::nullopt, options,
                   [=](int with) { return systemCall(SYS_wait4, which, status, with, usage); }));
}

const sigset_t* maskForChildren() noexcept {
  return activation.load() == Activation::on ? programSignalMask() : nullptr;
}

// For calls that give their child the mask of the calling thread.
class ProgramMask {
 public:
  ProgramMask() noexcept : mask_(maskForChildren()) {
    if (mask_) pthread_sigmask(SIG_SETMASK, mask_, &before_);
  }
  ~ProgramMask() {
    if (mask_) pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }
  ProgramMask(const ProgramMask&) = delete;
  ProgramMask& operator=(const ProgramMask&) = delete;

 private:
  const sigset_t* mask_;
  sigset_t before_{};
};

template <class Spawn>
int spawnWithProgramMask(const posix_spawnattr_t* given, Spawn spawn) {
  const sigset_t* mask = maskForChildren();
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
  posix_spawnattr_setsigmask(&attributes, mask);
  return spawn(&attributes);
}

}  // namespace

WEFT_HOOK pid_t wait(int* status) {
  return mayPark(WEFT_CALLER) ? waitOnFiber(-1, status, 0, nullptr) : libc().wait(status);
}

WEFT_HOOK pid_t waitpid(pid_t which, int* status, int options) {
  return mayPark(WEFT_CALLER) ? waitOnFiber(which, status, options, nullptr)
                              : libc().waitpid(which, status, options);
}

WEFT_HOOK pid_t wait3(int* status, int options, rusage* usage) noexcept {
  return mayPark(WEFT_CALLER) ? waitOnFiber(-1, status, options, usage)
                              : libc().wait3(status, options, usage);
}

WEFT_HOOK pid_t wait4(pid_t which, int* status, int options, rusage* usage) noexcept {
  return mayPark(WEFT_CALLER) ? waitOnFiber(which, status, options, usage)
                              : libc().wait4(which, status, options, usage);
}

WEFT_HOOK int waitid(idtype_t type, id_t which, siginfo_t* information, int options) {
  if (!mayPark(WEFT_CALLER)) return libc().waitid(type, which, information, options);
  siginfo_t unwanted;
  if (!information) information = &unwanted;
  const auto child = type == P_PID ? std::optional(static_cast<pid_t>(which)) : std::nullopt;
  const long result = waitForChild(child, options, [=](int with) {
    const long failed = systemCall(SYS_waitid, type, which, information, with, nullptr);
    return failed != 0 ? failed : information->si_pid;
  });
  return toLibc<int>(std::min(result, 0L));
}

WEFT_HOOK int system(const char* command) {
  auto call = [command] {
    const ProgramMask inherited;
    return libc().system(command);
  };
  if (!mayPark(WEFT_CALLER)) return call();
  return toLibc<int>(callThatMayWaitLong([&] { return fromLibc(call()); }));
}

WEFT_HOOK FILE* popen(const char* command, const char* type) {
  if (!maskForChildren()) return libc().popen(command, type);
  const NoParking aHandlerMayRunHere;
  const ProgramMask inherited;
  return libc().popen(command, type);
}

WEFT_HOOK int pclose(FILE* stream) {
  if (!mayPark(WEFT_CALLER)) return libc().pclose(stream);
  return toLibc<int>(callThatMayWaitLong([stream] { return fromLibc(libc().pclose(stream)); }));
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

// So that the carriers stop before any static is destroyed, whichever thread this is.
WEFT_HOOK void exit(int status) noexcept {
  if (activation.load() == Activation::on) watchThreadForExit(true);
  libc().exit(status);
  __builtin_unreachable();
}

}  // namespace weft::hooks
