#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <optional>

#include "sched/src/base/for_hooks.hpp"

namespace weft::detail {

/// A hash that stands for a file or a folder, whichever descriptor it is reached by.
enum class FileKey : std::uint64_t {};

/// What the kernel knows of an open file without asking its file system.
struct WEFT_FOR_HOOKS FileKind {
  /// Empty if the descriptor is not open.
  static std::optional<FileKind> of(int descriptor) noexcept;

  [[nodiscard]] bool seekable() const noexcept { return type == S_IFREG || type == S_IFBLK; }

  mode_t type;   ///< The S_IFMT bits, which are zero for an eventfd and its kin.
  bool stored;   ///< It has blocks on a device, unlike the files of procfs and sysfs.
  bool endless;  ///< It is /dev/zero, /dev/full or /dev/urandom, whose reads fill any buffer.
  FileKey key;
  std::uint64_t size;
};

}  // namespace weft::detail
