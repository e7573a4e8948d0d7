// For libFuzzer: the parsers that Weft has written. The first byte chooses one.

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <weft/inspect.hpp>
#include <weft/weft.hpp>

#include "sched/src/base/cpu_budget.hpp"

namespace {

namespace fs = std::filesystem;

void require(bool holds) {
  if (!holds) std::abort();
}

const fs::path& scratch() {
  static const struct Folder {
    Folder() { fs::create_directories(path / "proc/self"), fs::create_directories(path / "g/a"); }
    ~Folder() { fs::remove_all(path); }
    fs::path path = fs::temp_directory_path() / ("weft-fuzz-" + std::to_string(getpid()));
  } folder;
  return folder.path;
}

void address(std::string_view text) {
  std::error_code error;
  const weft::HostPort parsed = weft::HostPort::parse(text, error);
  if (error) return require(error == std::errc::invalid_argument);
  const weft::HostPort again = weft::HostPort::parse(parsed.toString());
  require(again.host == parsed.host && again.port == parsed.port);
  if (const auto endpoint = weft::Endpoint::fromNumeric(parsed)) {
    require(weft::Endpoint::fromNumeric(weft::HostPort::parse(endpoint->toString())) == endpoint);
  }
}

// The files, with a bar between each two.
void cgroupFiles(std::string_view text) {
  for (const char* name : {"proc/self/cgroup", "proc/self/mountinfo", "g/cpu.max",
                           "g/a/cpu.cfs_quota_us", "g/a/cpu.cfs_period_us"}) {
    const std::string_view part = text.substr(0, text.find('|'));
    std::ofstream(scratch() / name) << part;
    text.remove_prefix(std::min(part.size() + 1, text.size()));
  }
  require(weft::detail::cgroupCpuLimit(scratch()) != 0U);
}

void request(std::string_view text) {
  static const std::string path = scratch() / "socket";
  static const weft::Inspector inspector(path);
  weft::UnixStream client = weft::UnixStream::connect(path);
  std::error_code refusedEarly;
  client.writeAll(text, refusedEarly);
  client.shutdownWrite(refusedEarly);
  std::array<char, 1> first{};
  require(client.read(first) == 1);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  if (size == 0) return 0;
  (data[0] == 'c' ? cgroupFiles : data[0] == 'r' ? request : address)({data + 1, size - 1});
  return 0;
}
