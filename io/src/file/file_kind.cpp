#include "file_kind.hpp"

#include <fcntl.h>

#include "io/src/base/file_status.hpp"

namespace weft::detail {
namespace {

// Linux fixes these numbers.
bool isEndlessDevice(const struct statx& status) noexcept {
  constexpr unsigned memoryDevices = 1;
  enum : unsigned { zero = 5, full = 7, urandom = 9 };
  const unsigned device = status.stx_rdev_minor;
  return S_ISCHR(status.stx_mode) && status.stx_rdev_major == memoryDevices &&
         (device == zero || device == full || device == urandom);
}

}  // namespace

std::optional<FileKind> FileKind::of(int descriptor) noexcept {
  struct statx status {};
  if (descriptor < 0 ||
      fileStatus(descriptor, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
                 STATX_TYPE | STATX_INO | STATX_BLOCKS | STATX_SIZE, status) != 0) {
    return std::nullopt;
  }
  const auto type = static_cast<mode_t>(status.stx_mode & S_IFMT);
  const std::uint64_t device = std::uint64_t{status.stx_dev_major} << 20 | status.stx_dev_minor;
  return FileKind{type, type == S_IFBLK || status.stx_blocks != 0, isEndlessDevice(status),
                  FileKey{status.stx_ino ^ device << 32}, status.stx_size};
}

}  // namespace weft::detail
