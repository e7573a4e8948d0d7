#pragma once

// Real seccomp filters, which make this kernel answer as an older or a sandboxed one would.

#include <seccomp.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <optional>

#include "harness.hpp"

namespace weft::test {

/// From now on the call does nothing and gives `error`, which may be zero.
inline void refuse(int call, int error, std::optional<scmp_arg_cmp> onlyIf = {}) {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  ASSERT_EQ(seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1), 0);
  ASSERT_EQ(seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(error), call, onlyIf ? 1 : 0,
                                   onlyIf ? &*onlyIf : nullptr),
            0);
  ASSERT_EQ(seccomp_load(filter), 0);
  seccomp_release(filter);
}

inline bool otherOsThreadsSleep() {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string status;
    std::getline(std::ifstream(task.path() / "stat"), status);
    const bool ended = status.empty();
    if (!ended && task.path().filename() != std::to_string(osThreadId()) &&
        status.find(") S ") == std::string::npos)
      return false;
  }
  return true;
}

/// An OS thread that has yet to start needs memory, and glibc ends the process if there is none.
/// The threads are read one by one, so a second look finds one that another has woken meanwhile.
inline void awaitOtherOsThreadsAsleep() {
  awaitState([] {
    const bool atFirst = otherOsThreadsSleep();
    return atFirst && otherOsThreadsSleep();
  });
}

constexpr int madviseGuardInstall = 102;
constexpr int madviseGuardRemove = 103;

inline void refuseGuardMarkers(int error) {
  refuse(SCMP_SYS(madvise), error, scmp_arg_cmp{2, SCMP_CMP_EQ, madviseGuardInstall, 0});
}

}  // namespace weft::test
