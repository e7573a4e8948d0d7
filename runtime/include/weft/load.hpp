#pragma once

#include <chrono>
#include <string>
#include <vector>
#include <weft/runtime_stats.hpp>

namespace weft {

struct TenantLoad {
  std::string name;
  unsigned weight = 0;
  ExecutorStats tasks;
  std::chrono::nanoseconds oldestWait{};  ///< Of its queued tasks.
  std::chrono::nanoseconds cpu{};         ///< Since it was made.
};

/// The tasks of all tenants at one moment.
struct LoadSnapshot {
  std::size_t running = 0;
  std::size_t queued = 0;
  std::chrono::nanoseconds oldestWait{};

  /// For an autoscaler: how near the process is to refusing work, which it does from 1 on. It is
  /// the greater of `queued` over `maxQueued` and `oldestWait` over `maxQueueDelay`. If neither is
  /// set, it is `oldestWait` in seconds, and with no queue, `running` over `maxRunning`.
  double pressure = 0;

  /// For a readiness probe. It is set by a pressure of 1 or a rejection for the process's limits,
  /// and cleared a second after the last of those, once the pressure is down to a half.
  bool overloaded = false;

  std::vector<TenantLoad> tenants;
};

[[nodiscard]] WEFT_API LoadSnapshot loadSnapshot();

}  // namespace weft
