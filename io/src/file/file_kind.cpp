#include "file_kind.hpp"

#include <fcntl.h>

#include "sched/src/base/kernel.hpp"

namespace weft::detail {

std::optional<FileKind> FileKind::of(int descriptor) noexcept {
  struct statx status {};
  if (descriptor < 0 || systemCall(SYS_statx, descriptor, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
                                   STATX_TYPE | STATX_INO | STATX_BLOCKS, &status) != 0) {
    return std::nullopt;
  }
  const auto type = static_cast<mode_t>(status.stx_mode & S_IFMT);
  const std::uint64_t device = std::uint64_t{status.stx_dev_major} << 20 | status.stx_dev_minor;
  return FileKind{type, type == S_IFBLK || status.stx_blocks != 0,
                  FileKey{status.stx_ino ^ device << 32}};
}

}  // namespace weft::detail
