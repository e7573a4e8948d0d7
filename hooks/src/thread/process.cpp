// Waiting for children, and ending this process.

#include "hooks/src/base/hook.hpp"
#include "io/internal/hooks_api.hpp"
#include "signal_mask.hpp"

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
  siginfo_t unwanted{};
  if (!information) information = &unwanted;
  const auto child = type == P_PID ? std::optional(static_cast<pid_t>(which)) : std::nullopt;
  const long result = waitForChild(child, options, [=](int with) {
    const long failed = systemCall(SYS_waitid, type, which, information, with, nullptr);
    return failed != 0 ? failed : information->si_pid;
  });
  return toLibc<int>(std::min(result, 0L));
}

WEFT_HOOK int system(const char* command) {
  auto callWith = [command](const std::optional<sigset_t>& mask) {
    const ProgramMask inherited(mask);
    return libc().system(command);
  };
  if (!mayPark(WEFT_CALLER)) return callWith(maskForChildren());
  const std::optional<sigset_t> mask = maskForChildren();
  return toLibc<int>(callThatMayWaitLong([&] { return fromLibc(callWith(mask)); }));
}

WEFT_HOOK int pclose(FILE* stream) {
  if (!mayPark(WEFT_CALLER)) return libc().pclose(stream);
  return toLibc<int>(callThatMayWaitLong([stream] { return fromLibc(libc().pclose(stream)); }));
}

// So that the carriers stop before any static is destroyed, whichever thread this is.
WEFT_HOOK void exit(int status) noexcept {
  if (activation.load() == Activation::on) watchThreadForExit();
  libc().exit(status);
  __builtin_unreachable();
}

}  // namespace weft::hooks
