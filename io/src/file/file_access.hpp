#pragma once

// File calls that are made on the carrier unless they are known to wait, and otherwise park.
// Results, deadlines and cancellation are as for `FileCall::offload`.

#include "file_kind.hpp"
#include "io/src/driver/file_call.hpp"

namespace weft::detail {

/// What to do with a FIFO, whose open waits for its other end.
enum class IfFifo : bool { wait, dontWait };

/// If `regular` is given, it is set to whether the path named a regular file just before.
WEFT_FOR_HOOKS long openFile(int directory, const char* path, int flags, mode_t mode,
                             IfFifo ifFifo = IfFifo::wait, Deadline deadline = {},
                             bool* regular = nullptr) noexcept;

/// An open regular file or block device.
struct WEFT_FOR_HOOKS SeekableFile {
  /// Copying this much takes about a time slice, and nothing preempts a system call.
  static constexpr std::size_t maxWriteOnCarrier = std::size_t{2} << 20;

  [[nodiscard]] bool buffersWrites() const noexcept;

  /// An offset of -1 means the file's position. `flags` are those of `preadv2`. Like the system
  /// call, it moves fewer bytes than asked only at the end of the file or before an error.
  [[nodiscard]] long transfer(Direction direction, std::span<const iovec> pieces, off_t offset,
                              int flags = 0, Deadline deadline = {}) const noexcept;
  [[nodiscard]] long status(struct statx& status, Deadline deadline) const noexcept;

  int descriptor;
  int statusFlags;  ///< From F_GETFL.
  FileKind kind;
  /// For a call that is offloaded, after which the file is not touched.
  Epilogue* epilogue = nullptr;
};

}  // namespace weft::detail
