#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <weft/duration.hpp>
#include <weft/priority.hpp>

namespace weft {

/// Any `std::chrono::duration`, or none.
using Quota = std::optional<Duration>;

struct TaskOptions {
  Priority priority = Priority::normal;
  /// If not empty, the task replaces the executor's queued or running task with the same key, which
  /// is cancelled with `CancelReason::replaced`. That is never rejected as an overload.
  std::string key{};
  /// In place of the executor's.
  Quota timeQuota{};
  Quota cpuQuota{};
};

/// So far, for a task that has not ended.
struct TaskTimes {
  std::chrono::nanoseconds queued{};   ///< From its submission to its start.
  std::chrono::nanoseconds running{};  ///< From there to its end, with its waits.
  std::chrono::nanoseconds cpu{};      ///< On a carrier, with the threads that it has started.
};

}  // namespace weft
