#pragma once

// File calls that are made on the carrier unless they are known to wait, and otherwise park.
// Results, deadlines and cancellation are as for `FileCall::offload`.

#include "file_kind.hpp"
#include "io/src/driver/file_call.hpp"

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
  [[nodiscard]] long status(struct statx& status, Deadline deadline) const noexcept;

  int descriptor;
  int statusFlags;  ///< From F_GETFL.
  FileKind kind;
  /// For a call that is offloaded, after which the file is not touched.
  Epilogue* epilogue = nullptr;
};

/// Descriptors that were lately seen to be buffered files that are not slow. A write to one needs
/// no system call but its own.
///
/// A number can change its meaning unseen, as by `freopen` or F_SETFL, so an entry lasts only some
/// milliseconds. Until then a write that waits holds its carrier, and has the same result.
namespace buffered_files {

/// Remembers the descriptor if it qualifies.
WEFT_FOR_HOOKS void note(const SeekableFile& file) noexcept;

/// Call it, on any thread, before closing or replacing descriptors.
WEFT_FOR_HOOKS void forget(unsigned first, unsigned last) noexcept;

/// Writes as `SeekableFile::transfer` does with no flags, or returns nothing if the descriptor is
/// not remembered. The caller must be a fiber.
WEFT_FOR_HOOKS std::optional<long> tryWrite(int descriptor, std::span<const iovec> pieces,
                                            off_t offset) noexcept;

}  // namespace buffered_files
}  // namespace weft::detail
