#pragma once

// What the kernel says of this process, for tests and benchmarks.

#include <fstream>
#include <stdexcept>
#include <string>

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

}  // namespace weft::test
