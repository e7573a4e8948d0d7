#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <weft/detail/export.hpp>

namespace weft {

enum class IoMode : std::uint8_t { uring, epoll };

enum class GuardScheme : std::uint8_t {
  markers,   ///< The kernel's guard markers, from Linux 6.13.
  mprotect,  ///< A bounded set of guards that move to the stacks that run.
};

/// How the runtime is set up, and counts since it started.
struct RuntimeStats {
  std::size_t carriers = 0;
  IoMode ioMode = IoMode::uring;
  std::string whyEpoll;  ///< Empty with io_uring.
  GuardScheme guardScheme = GuardScheme::markers;
  std::size_t blockingThreads = 0;

  std::uint64_t steals = 0;             ///< Threads that a carrier took from another's queue.
  std::uint64_t migrations = 0;         ///< Started threads that changed carrier.
  std::uint64_t refusedMigrations = 0;  ///< Times that one stayed for a thread-local address.
  std::uint64_t ringBatches = 0;
  std::uint64_t batchedCalls = 0;      ///< The sends and receives in those batches.
  std::uint64_t unblockerWakeups = 0;  ///< Socket waits ended in place of a stuck carrier.
};

/// Starts the runtime if it has not started.
[[nodiscard]] WEFT_API RuntimeStats runtimeStats();

}  // namespace weft
