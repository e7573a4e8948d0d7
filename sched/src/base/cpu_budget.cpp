#include "cpu_budget.hpp"

#include <sched.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <fstream>
#include <iterator>
#include <sstream>
#include <string>
#include <vector>

namespace weft::detail {
namespace {

namespace fs = std::filesystem;

enum class Version { v1, v2 };
using Limit = std::optional<std::size_t>;

Limit tighter(Limit a, Limit b) { return !a || (b && *b < *a) ? b : a; }

std::vector<std::string> wordsOf(std::istream&& text) {
  return {std::istream_iterator<std::string>(text), std::istream_iterator<std::string>()};
}

bool listsCpu(const std::string& commaSeparated) {
  return ("," + commaSeparated + ",").find(",cpu,") != std::string::npos;
}

std::optional<std::size_t> positiveNumber(const std::string& word) {
  std::size_t number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  if (error != std::errc() || end != word.data() + word.size() || number == 0) return std::nullopt;
  return number;
}

// No limit is written as "max" in v2 and as -1 in v1, and neither is a positive number.
Limit limitOf(const fs::path& group, Version version) {
  auto words =
      wordsOf(std::ifstream(group / (version == Version::v2 ? "cpu.max" : "cpu.cfs_quota_us")));
  if (version == Version::v1) {
    for (auto& word : wordsOf(std::ifstream(group / "cpu.cfs_period_us"))) words.push_back(word);
  }
  if (words.size() != 2) return std::nullopt;
  const auto quota = positiveNumber(words[0]);
  const auto period = positiveNumber(words[1]);
  if (!quota || !period) return std::nullopt;
  return (*quota - 1) / *period + 1;
}

// Lines read "id:controllers:path". The v2 line has no controllers.
std::optional<fs::path> ownGroup(const fs::path& root, Version version) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    std::string id;
    std::string controllers;
    std::string path;
    if (!std::getline(fields, id, ':') || !std::getline(fields, controllers, ':') ||
        !std::getline(fields, path)) {
      continue;
    }
    if (version == Version::v2 ? controllers.empty() : listsCpu(controllers)) return path;
  }
  return std::nullopt;
}

// mountinfo writes a space, tab, newline or backslash in a path as three octal digits.
fs::path unescaped(const std::string& field) {
  std::string path;
  for (std::size_t i = 0; i < field.size(); ++i) {
    unsigned char code = 0;
    const bool escape = field[i] == '\\' && i + 3 < field.size() &&
                        std::from_chars(&field[i + 1], &field[i + 4], code, 8).ec == std::errc();
    path += escape ? static_cast<char>(code) : field[i];
    if (escape) i += 3;
  }
  return path;
}

// Lines read "id parent device root mount-point options... - type source super-options".
Limit limitUnderMount(const fs::path& root, const std::vector<std::string>& fields) {
  const auto dash = std::find(fields.begin(), fields.end(), "-");
  if (dash - fields.begin() < 6 || fields.end() - dash < 4) return std::nullopt;
  if (dash[1] != "cgroup2" && !(dash[1] == "cgroup" && listsCpu(dash[3]))) return std::nullopt;
  const Version version = dash[1] == "cgroup2" ? Version::v2 : Version::v1;

  const auto own = ownGroup(root, version);
  if (!own) return std::nullopt;
  const fs::path below = own->lexically_relative(unescaped(fields[3]));
  if (below.empty() || *below.begin() == "..") return std::nullopt;  // Some other group's mount.

  fs::path group = root / unescaped(fields[4]).relative_path();
  Limit limit = limitOf(group, version);
  for (const fs::path& step : below) limit = tighter(limit, limitOf(group /= step, version));
  return limit;
}

std::size_t cpusInAffinityMask() {
  std::array<cpu_set_t, 8> mask{};  // The kernel's largest NR_CPUS is 8,192.
  if (sched_getaffinity(0, sizeof mask, mask.data()) != 0) return 1;
  return static_cast<std::size_t>(CPU_COUNT_S(sizeof mask, mask.data()));
}

}  // namespace

Limit cgroupCpuLimit(const fs::path& root) {
  Limit limit;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    limit = tighter(limit, limitUnderMount(root, wordsOf(std::istringstream(line))));
  }
  return limit;
}

std::size_t availableCpus() { return *tighter(cpusInAffinityMask(), cgroupCpuLimit("/")); }

}  // namespace weft::detail
