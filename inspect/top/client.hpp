#pragma once

#include <chrono>
#include <string>

namespace top {

/// Asks a process's `Inspector`. `target` is a process id or a socket's path. For a trace, `hold`
/// is how long it lasts. Throws with a message for the user.
std::string ask(const std::string& target, const std::string& request,
                std::chrono::duration<double> hold = {});

}  // namespace top
