#pragma once

#include <sys/types.h>

#include <array>
#include <cstdio>

namespace weft::detail {

/// The path of the file `name` that /proc has for one of this process's OS threads. Does not
/// allocate.
inline std::array<char, 48> threadFile(pid_t thread, const char* name) noexcept {
  std::array<char, 48> path{};
  std::snprintf(path.data(), path.size(), "/proc/self/task/%d/%s", thread, name);
  return path;
}

}  // namespace weft::detail
