#pragma once

#include <chrono>
#include <string>

namespace top {

/// Asks a process's `Inspector`. `target` is a process id or a socket's path. Throws with a message
/// for the user.
std::string ask(const std::string& target, const std::string& request);

/// The same for a trace. Its `length` counts from when the process begins to record.
std::string takeTrace(const std::string& target, std::chrono::nanoseconds length);

}  // namespace top
