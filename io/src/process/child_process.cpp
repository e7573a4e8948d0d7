#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <weft/child_process.hpp>

#include "child_exit.hpp"
#include "io/src/base/failure.hpp"
#include "io/src/driver/before_start.hpp"
#include "sched/src/base/errno_guard.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft {

using namespace detail;

pid_t startChild(const std::vector<std::string>& command, std::error_code& error) {
  std::vector<char*> arguments;
  error = errorIfNegative(command.empty() ? -EINVAL : 0);
  for (const std::string& argument : command) {
    if (argument.find('\0') != std::string::npos) error = errorOf(-EINVAL);
    arguments.push_back(const_cast<char*>(argument.c_str()));
  }
  arguments.push_back(nullptr);
  if (error) return -1;

  const ErrnoGuard keepErrno;
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  if (const std::optional<sigset_t> mask = programSignalMask()) {
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, &*mask);
  }
  pid_t child = -1;
  error = errorIfNegative(
      -posix_spawnp(&child, arguments[0], nullptr, &attributes, arguments.data(), environ));
  posix_spawnattr_destroy(&attributes);
  return error ? -1 : child;
}

pid_t startChild(const std::vector<std::string>& command) {
  std::error_code error;
  const pid_t child = startChild(command, error);
  if (error) fail(error, "start \"", command.empty() ? "" : command.front(), "\"");
  return child;
}

ChildStatus waitForChild(pid_t child, Deadline deadline, std::error_code& error) {
  if (!mayWaitWithoutRuntime()) Scheduler::instance();
  Parker::enterWait();
  for (;;) {
    siginfo_t facts{};
    error =
        errorIfNegative(systemCall(SYS_waitid, P_PID, child, &facts, WEXITED | WNOHANG, nullptr));
    if (error) return {};
    if (facts.si_pid != 0) {
      return facts.si_code == CLD_EXITED ? ChildStatus{facts.si_status, {}}
                                         : ChildStatus{{}, facts.si_status};
    }
    if ((error = errorOfWait(awaitChildExit(child, deadline)))) return {};
  }
}

ChildStatus waitForChild(pid_t child, Deadline deadline) {
  std::error_code error;
  const ChildStatus status = waitForChild(child, deadline, error);
  if (error) fail(error, "wait for child ", std::to_string(child));
  return status;
}

}  // namespace weft
