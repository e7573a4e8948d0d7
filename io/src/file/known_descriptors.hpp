#pragma once

// What a descriptor was when a hooked call last looked, so that the next call need not ask again.
//
// A number can get a new file unseen, as by `freopen` or a raw system call, so a call must have the
// right result whatever is remembered. What a wrong entry can cost is that a write, or a read with
// O_DIRECT, waits on its carrier. Such entries therefore last only some milliseconds.

#include "file_access.hpp"

namespace weft::detail::known_descriptors {

/// Remembers what there is to say of a file that is about to be read or written.
WEFT_FOR_HOOKS void note(const SeekableFile& file, Direction direction) noexcept;
/// Remembers a regular file whose reads go through the page cache.
WEFT_FOR_HOOKS void noteCachedFile(int descriptor) noexcept;
WEFT_FOR_HOOKS void notePipe(int descriptor) noexcept;

/// Call it, on any thread, before closing or replacing descriptors.
WEFT_FOR_HOOKS void forget(unsigned first, unsigned last) noexcept;

/// Whether it has lately been a pipe.
[[nodiscard]] WEFT_FOR_HOOKS bool wasPipe(int descriptor) noexcept;

/// Whether it has lately been a file whose reads go through the page cache.
[[nodiscard]] WEFT_FOR_HOOKS bool wasCachedFile(int descriptor) noexcept;

/// What a write does while another fiber is writing to the descriptor.
enum class IfBusy : bool { giveUp, park };

/// Writes as `SeekableFile::transfer` does with no flags, if the descriptor has lately been a
/// buffered file that is not slow. Otherwise it returns nothing. The caller must be a fiber.
WEFT_FOR_HOOKS std::optional<long> tryWrite(int descriptor, std::span<const iovec> pieces,
                                            off_t offset, IfBusy ifBusy) noexcept;

}  // namespace weft::detail::known_descriptors
