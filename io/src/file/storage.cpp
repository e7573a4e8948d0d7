// The kind of a mount comes from mountinfo and not from fstatfs, which asks a remote server.

#include "storage.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <string>

#include "sched/src/base/errno_guard.hpp"
#include "sched/src/base/kernel.hpp"
#include "sched/src/fiber/fiber.hpp"

namespace weft::detail {
namespace {

Storage storageNamed(std::string_view type) noexcept {
  auto among = [type](std::initializer_list<std::string_view> names) {
    return std::find(names.begin(), names.end(), type) != names.end();
  };
  if (among({"tmpfs", "devtmpfs", "ramfs", "hugetlbfs", "proc", "sysfs", "cgroup", "cgroup2"})) {
    return Storage::memory;
  }
  const bool local = among({"ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "zfs", "bcachefs",
                            "overlay", "squashfs", "erofs", "vfat", "exfat"});
  return local ? Storage::disk : Storage::remote;
}

// A line has the mount's id first, and the type after a lone dash.
std::optional<Storage> lookUpMount(std::uint32_t mount) noexcept try {
  std::ifstream mounts("/proc/self/mountinfo");
  if (!mounts) return std::nullopt;
  const std::string start = std::to_string(mount) + ' ';
  for (std::string line; std::getline(mounts, line);) {
    const std::size_t dash = line.find(" - ");
    if (!line.starts_with(start) || dash == std::string::npos) continue;
    const std::string_view rest = std::string_view(line).substr(dash + 3);
    return storageNamed(rest.substr(0, rest.find(' ')));
  }
  return Storage::disk;
} catch (const std::bad_alloc&) {
  return std::nullopt;
}

struct KnownMount {
  std::uint32_t idPlusOne;
  Storage storage;
  std::array<std::byte, 3> padding;
};

// Written by any thread. An id that the kernel has reused costs time, but changes no result.
constinit std::array<std::atomic<KnownMount>, 512> knownMounts{};

}  // namespace

std::optional<FileKind> FileKind::of(int descriptor) noexcept {
  struct statx status {};
  if (descriptor < 0 || systemCall(SYS_statx, descriptor, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
                                   STATX_TYPE | STATX_MNT_ID, &status) != 0) {
    return std::nullopt;
  }
  return FileKind{static_cast<mode_t>(status.stx_mode & S_IFMT), status.stx_rdev_major,
                  static_cast<std::uint32_t>(status.stx_mnt_id)};
}

Storage FileKind::storage() const noexcept {
  if (type == S_IFBLK) return Storage::disk;
  std::atomic<KnownMount>& slot = knownMounts[mount % knownMounts.size()];
  if (const KnownMount known = slot.load(); known.idPlusOne == mount + 1) return known.storage;

  std::optional<Storage> found;
  const ErrnoGuard keepErrno;
  runOnSystemStack([&] { found = lookUpMount(mount); });
  if (found) slot.store({mount + 1, *found, {}});
  return found.value_or(Storage::disk);
}

}  // namespace weft::detail
