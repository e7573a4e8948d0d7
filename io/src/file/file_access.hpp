#pragma once

// File calls that are made at once if the kernel's caches can serve them, and otherwise park.
// Results, deadlines and cancellation are as for `FileCall::offload`.

#include "io/src/driver/file_call.hpp"
#include "storage.hpp"

namespace weft::detail {

/// What to do with a FIFO, whose open waits for its other end.
enum class IfFifo : bool { wait, dontWait };

WEFT_FOR_HOOKS long openFile(int directory, const char* path, int flags, mode_t mode,
                             IfFifo ifFifo = IfFifo::wait, Deadline deadline = {}) noexcept;

/// An open regular file or block device.
struct WEFT_FOR_HOOKS SeekableFile {
  /// An offset of -1 means the file's position. `flags` are those of `preadv2`. Like the system
  /// call, it moves fewer bytes than asked only at the end of the file or before an error.
  [[nodiscard]] long transfer(Direction direction, std::span<const iovec> pieces, off_t offset,
                              int flags = 0, Deadline deadline = {}) const noexcept;
  [[nodiscard]] long sync(bool dataOnly, Deadline deadline = {}) const noexcept;

  int descriptor;
  int statusFlags;  ///< From F_GETFL.
  Storage storage;
  Epilogue* epilogue =
      nullptr;  ///< For a call that is offloaded, after which the file is not touched.
};

}  // namespace weft::detail
