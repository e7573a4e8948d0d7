#pragma once

// What the kernel says of this process, for tests and benchmarks.

#include <filesystem>
#include <fstream>
#include <map>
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

/// The name and the /proc folder of each OS thread. It leaves out the one that sets up the I/O,
/// which stays in /proc for a moment after it has been joined. It also leaves out those that report
/// a stall, which a crowded machine can cause at any time. Until such a thread has named itself, it
/// has the name of the delay scheduler's.
inline std::multimap<std::string, std::string> lastingOsThreads() {
  std::multimap<std::string, std::string> threads;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::getline(std::ifstream(task.path() / "comm"), name);
    const bool passing = name.empty() || name == "weft-setup" || name == "weft-stall" ||
                         (name == "weft-delay" && threads.contains(name));
    if (!passing) threads.emplace(name, task.path());
  }
  return threads;
}

inline long lastingOsThreadCount() { return std::ssize(lastingOsThreads()); }

}  // namespace weft::test
