#include "file_status.hpp"

#include <fcntl.h>
#include <sys/sysmacros.h>

#include <cerrno>

#include "sched/src/base/kernel.hpp"

namespace weft::detail {

long fileStatus(int directory, const char* path, int flags, unsigned wanted,
                struct statx& status) noexcept {
  const long result = systemCall(SYS_statx, directory, path, flags, wanted, &status);
  if (result != -ENOSYS) return result;
  struct stat old {};
  const long failed =
      systemCall(SYS_newfstatat, directory, path, &old, flags & ~AT_STATX_SYNC_TYPE);
  if (failed != 0) return failed;
  status.stx_mode = static_cast<std::uint16_t>(old.st_mode);
  status.stx_ino = old.st_ino;
  status.stx_size = old.st_size;
  status.stx_blocks = old.st_blocks;
  status.stx_mtime.tv_sec = old.st_mtim.tv_sec;
  status.stx_mtime.tv_nsec = static_cast<std::uint32_t>(old.st_mtim.tv_nsec);
  status.stx_dev_major = major(old.st_dev);
  status.stx_dev_minor = minor(old.st_dev);
  status.stx_rdev_major = major(old.st_rdev);
  status.stx_rdev_minor = minor(old.st_rdev);
  return 0;
}

}  // namespace weft::detail
