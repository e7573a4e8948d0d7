#pragma once

#include <cstddef>
#include <optional>
#include <weft/duration.hpp>

namespace weft {

struct RuntimeOptions {
  /// From 1 to 1,024. The default is `WEFT_CARRIERS`, or else the smaller of the affinity mask and
  /// the cgroup's CPU quota.
  std::optional<std::size_t> carriers{};
  /// As `ThreadOptions::stackSize`. The default is `WEFT_STACK_SIZE`, or else 1 MiB.
  std::optional<std::size_t> stackSize{};
  /// The cap on the threads behind `blocking`, and on those for lookups and for files. The default
  /// is 512.
  std::optional<std::size_t> maxBlockingThreads{};

  // For the tasks of all tenants together. By default there is no limit.

  /// Further tasks are queued, and free concurrency slots go to tenants by weight. Zero throws.
  std::optional<std::size_t> maxRunning{};
  /// With this many queued, a tenant that has its share of them is rejected. Zero means no queue.
  std::optional<std::size_t> maxQueued{};
  /// The same while the oldest has waited longer.
  std::optional<Duration> maxQueueDelay{};

  /// The cap on the carriers that stand in for blocked ones, up to 16,384. Zero means none. The
  /// default is `WEFT_MAX_SPARE_CARRIERS`, or else 512.
  std::optional<std::size_t> maxSpareCarriers{};
};

/// Sets the options with which the runtime will start. Those left out keep what an earlier call
/// gave them. Throws `std::invalid_argument` for a bad value, and `std::logic_error` once the
/// runtime has started.
WEFT_API void configure(const RuntimeOptions& options);

}  // namespace weft
