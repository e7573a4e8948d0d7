// What the kernel knows of a carrier's OS thread.

#include <fcntl.h>

#include <array>
#include <cstdio>
#include <string_view>

#include "carrier.hpp"

namespace weft::detail {

std::chrono::nanoseconds Carrier::cpuTime() const noexcept {
  timespec time{};
  if (osThread() != 0) clock_gettime(cpuClock(), &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

// The delay scheduler asks, so this does not allocate. The line begins with "id (name) state".
std::optional<bool> Carrier::wantsCpu() const noexcept {
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "/proc/self/task/%d/stat", osThread());
  const long file = systemCall(SYS_openat, AT_FDCWD, text.data(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return std::nullopt;
  const long size = systemCall(SYS_read, file, text.data(), text.size());
  systemCall(SYS_close, file);
  if (size <= 0) return std::nullopt;
  const std::string_view line(text.data(), static_cast<std::size_t>(size));
  return line.substr(line.rfind(')') + 1).starts_with(" R");
}

}  // namespace weft::detail
