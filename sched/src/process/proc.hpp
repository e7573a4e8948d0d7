#pragma once

// What /proc says of this process and its OS threads. Files are read with raw system calls, since a
// stream would take stdio's lock, which a stuck thread may hold.

#include <sys/types.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sched/src/base/for_hooks.hpp"

namespace weft::detail::proc {

/// Returns the whole file, or nothing if it cannot be read.
std::string readFile(const char* path);

/// Returns the ids of the process's OS threads, or none if /proc cannot be read.
WEFT_FOR_HOOKS std::vector<pid_t> threads();

struct ThreadStatus {
  [[nodiscard]] std::string_view name() const noexcept { return nameText.data(); }

  std::array<char, 64> nameText{};
  char state = '?';  ///< As in proc_pid_stat(5): `R` if it is on a CPU or waits for one.
  std::chrono::duration<double> cpuTime{};
};

/// Empty if the thread has ended or /proc cannot be read. Does not allocate.
WEFT_FOR_HOOKS std::optional<ThreadStatus> statusOf(pid_t thread) noexcept;

/// Where a thread is blocked in the kernel.
struct BlockedAt {
  bool operator==(const BlockedAt&) const = default;

  long systemCall = -1;  ///< -1 if it is blocked outside a call, as in a page fault.
  std::array<std::uint64_t, 6> arguments{};
  std::uintptr_t sp = 0;
  std::uintptr_t pc = 0;
};

/// Empty if the thread is running, has ended, or cannot be asked. Does not allocate.
std::optional<BlockedAt> blockedAt(pid_t thread) noexcept;

}  // namespace weft::detail::proc
