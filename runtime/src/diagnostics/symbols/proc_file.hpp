#pragma once

#include <fcntl.h>

#include <array>
#include <string>

#include "sched/src/base/kernel.hpp"

namespace weft::detail {

/// Empty if it cannot be read. Opening a stream would take stdio's lock, which a stuck thread may
/// hold.
inline std::string readProcFile(const std::string& path) {
  struct Open {
    ~Open() {
      if (descriptor >= 0) systemCall(SYS_close, descriptor);
    }
    long descriptor;
  } const file{systemCall(SYS_openat, AT_FDCWD, path.c_str(), O_RDONLY | O_CLOEXEC)};
  std::string text;
  std::array<char, 4096> part{};
  for (long size = 0;
       (size = systemCall(SYS_read, file.descriptor, part.data(), part.size())) > 0;) {
    text.append(part.data(), static_cast<std::size_t>(size));
  }
  return text;
}

}  // namespace weft::detail
