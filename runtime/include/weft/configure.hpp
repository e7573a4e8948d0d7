#pragma once

#include <cstddef>
#include <optional>
#include <weft/detail/export.hpp>

namespace weft {

struct RuntimeOptions {
  /// From 1 to 1,024. The default is `WEFT_CARRIERS`, or else the smaller of the affinity mask and
  /// the cgroup's CPU quota.
  std::optional<std::size_t> carriers{};
  /// As `ThreadOptions::stackSize`. The default is 256 KiB.
  std::optional<std::size_t> stackSize{};
  /// The cap on the threads behind `blocking`. The default is 512.
  std::optional<std::size_t> maxBlockingThreads{};
};

/// Sets the options with which the runtime will start. Throws `std::invalid_argument` for a bad
/// value, and `std::logic_error` once the runtime has started.
WEFT_API void configure(const RuntimeOptions& options);

}  // namespace weft
