#pragma once

#include <spawn.h>

#include "support/descriptors.hpp"

namespace weft::test {

/// A shell that runs `script`, whose input ends when `input.far` is closed.
struct Shell {
  explicit Shell(const char* script) {
    fcntl(input.far, F_SETFD, FD_CLOEXEC);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input.near, STDIN_FILENO);
    const std::array<const char*, 4> arguments{"sh", "-c", script, nullptr};
    errno = posix_spawnp(&id, "sh", &actions, nullptr, const_cast<char* const*>(arguments.data()),
                         environ);
    posix_spawn_file_actions_destroy(&actions);
    checked(-errno);
  }

  Ends input = pipeEnds();
  pid_t id = 0;
};

}  // namespace weft::test
