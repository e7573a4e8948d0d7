#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <optional>

#include "sched/src/base/for_hooks.hpp"

namespace weft::detail {

/// Which of a file's calls can wait.
enum class Storage : std::uint8_t {
  memory,  ///< None: tmpfs, procfs and their kin.
  disk,    ///< Those that miss the kernel's caches, and writes.
  remote,  ///< Any, even opening a known path: NFS, FUSE, and whatever is not known to be local.
};

/// What the kernel knows of an open file without asking its file system.
struct WEFT_FOR_HOOKS FileKind {
  /// Empty if the descriptor is not open.
  static std::optional<FileKind> of(int descriptor) noexcept;

  [[nodiscard]] bool seekable() const noexcept { return type == S_IFREG || type == S_IFBLK; }
  [[nodiscard]] Storage storage() const noexcept;

  mode_t type;  ///< The S_IFMT bits, which are zero for an eventfd and its kin.
  unsigned deviceClass;
  std::uint32_t mount;
};

}  // namespace weft::detail
