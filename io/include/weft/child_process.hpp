#pragma once

// Errors and deadlines are as for sockets.

#include <sys/types.h>

#include <optional>
#include <string>
#include <system_error>
#include <vector>
#include <weft/deadline.hpp>

namespace weft {

/// How a process has ended. One of the two is set.
struct ChildStatus {
  std::optional<int> exitCode;
  std::optional<int> signal;

  [[nodiscard]] bool succeeded() const noexcept { return exitCode == 0; }
};

/// Starts the program `command[0]`, which is looked for on the PATH, with no shell. It has this
/// process's environment and standard streams, and the program's signal mask.
WEFT_API pid_t startChild(const std::vector<std::string>& command);
WEFT_API pid_t startChild(const std::vector<std::string>& command, std::error_code& error);

/// Parks until a child of this process has ended, however it was started, and reaps it. After a
/// timeout or a cancellation the child is as it was.
WEFT_API ChildStatus waitForChild(pid_t child, Deadline deadline = {});
WEFT_API ChildStatus waitForChild(pid_t child, Deadline deadline, std::error_code& error);
inline ChildStatus waitForChild(pid_t child, std::error_code& error) {
  return waitForChild(child, {}, error);
}

}  // namespace weft
