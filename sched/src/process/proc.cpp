#include "proc.hpp"

#include <fcntl.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <span>

#include "sched/src/base/kernel.hpp"
#include "sched/src/base/thread_file.hpp"

namespace weft::detail::proc {
namespace {

class ProcFile {
 public:
  explicit ProcFile(const char* path) noexcept
      : descriptor_(systemCall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC)) {}
  ~ProcFile() {
    if (descriptor_ >= 0) systemCall(SYS_close, descriptor_);
  }
  ProcFile(const ProcFile&) = delete;
  ProcFile& operator=(const ProcFile&) = delete;

  /// Empty at the end, and after a failure.
  [[nodiscard]] std::string_view read(std::span<char> buffer) const noexcept {
    const long size = systemCall(SYS_read, descriptor_, buffer.data(), buffer.size());
    return {buffer.data(), static_cast<std::size_t>(std::max(size, 0L))};
  }

 private:
  long descriptor_;
};

// Removes the first word from `text`, and returns it.
std::string_view takeWord(std::string_view& text) noexcept {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\n"), text.size()));
  const std::string_view word = text.substr(0, text.find_first_of(" \t\n"));
  text.remove_prefix(word.size());
  return word;
}

template <class Number>
std::optional<Number> takeNumber(std::string_view& text) noexcept {
  std::string_view word = takeWord(text);
  const bool hexadecimal = word.starts_with("0x");
  if (hexadecimal) word.remove_prefix(2);
  Number value{};
  const auto parsed =
      std::from_chars(word.data(), word.data() + word.size(), value, hexadecimal ? 16 : 10);
  return parsed.ec == std::errc() ? std::optional(value) : std::nullopt;
}

}  // namespace

std::string readFile(const char* path) {
  const ProcFile file(path);
  std::string text;
  std::array<char, 4096> buffer{};
  for (auto part = file.read(buffer); !part.empty(); part = file.read(buffer)) text += part;
  return text;
}

std::vector<pid_t> threads() {
  std::vector<pid_t> ids;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task", unreadable)) {
    ids.push_back(std::stoi(entry.path().filename()));
  }
  return ids;
}

// The line has the id, the name in brackets, the state, ten more fields, and user and system time.
std::optional<ThreadStatus> statusOf(pid_t thread) noexcept {
  std::array<char, 384> buffer{};
  std::string_view line = ProcFile(threadFile(thread, "stat").data()).read(buffer);
  const std::size_t open = line.find('(');
  const std::size_t close = line.rfind(')');
  if (close == std::string_view::npos || close + 2 >= line.size()) return std::nullopt;
  ThreadStatus status{.state = line[close + 2]};
  line.copy(status.nameText.data(), std::min(close - open, status.nameText.size()) - 1, open + 1);
  line.remove_prefix(close + 3);
  for (int skipped = 0; skipped < 10; ++skipped) takeWord(line);
  const long user = takeNumber<long>(line).value_or(0);
  const long system = takeNumber<long>(line).value_or(0);
  status.cpuTime = std::chrono::duration<double>(user + system) / sysconf(_SC_CLK_TCK);
  return status;
}

// The line has the call's number, its arguments if it is a call, sp and pc. Or it says "running".
std::optional<BlockedAt> blockedAt(pid_t thread) noexcept {
  std::array<char, 256> buffer{};
  std::string_view line = ProcFile(threadFile(thread, "syscall").data()).read(buffer);
  const std::optional<long> number = takeNumber<long>(line);
  if (!number) return std::nullopt;
  BlockedAt blocked{.systemCall = *number};
  if (*number >= 0) {
    for (auto& argument : blocked.arguments) argument = takeNumber<std::uint64_t>(line).value_or(0);
  }
  blocked.sp = takeNumber<std::uintptr_t>(line).value_or(0);
  blocked.pc = takeNumber<std::uintptr_t>(line).value_or(0);
  return blocked;
}

}  // namespace weft::detail::proc
