#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

namespace weft::detail {

/// The tightest CPU quota of the process's cgroup and its ancestors, v1 or v2, rounded up to whole
/// CPUs. Files that are missing or malformed set no limit. `root` stands for `/`.
std::optional<std::size_t> cgroupCpuLimit(const std::filesystem::path& root);

/// How many threads can run at once: the smaller of the affinity mask and the cgroup quota.
std::size_t availableCpus();

}  // namespace weft::detail
