#pragma once

// What the kernel says of this process, for tests and benchmarks.

#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <utility>

namespace weft::test {

/// The number after `field`, such as `VmRSS:`, in a status file of /proc.
inline long statusField(const std::string& field, const std::string& file = "/proc/self/status") {
  std::ifstream status(file);
  for (std::string word; status >> word;) {
    if (long value = 0; word == field && status >> value) return value;
  }
  throw std::runtime_error(file + " has no " + field);
}

/// Resident memory and page tables.
inline long footprintBytes() { return 1024 * (statusField("VmRSS:") + statusField("VmPTE:")); }

inline long osThreadCount() { return statusField("Threads:"); }

/// Without those that report a stall, which a crowded machine can cause at any time. Until such a
/// thread has named itself, it has the name of the delay scheduler's.
inline long lastingOsThreadCount() {
  long count = 0;
  bool sawDelay = false;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::getline(std::ifstream(task.path() / "comm"), name);
    const bool reports = name == "weft-stall" || name == "weft-libdw" ||
                         (name == "weft-delay" && std::exchange(sawDelay, true));
    count += name.empty() || reports ? 0 : 1;
  }
  return count;
}

}  // namespace weft::test
