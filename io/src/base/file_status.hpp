#pragma once

#include <sys/stat.h>

namespace weft::detail {

/// `statx`, with the same arguments. Before Linux 4.11 it fills in the fields that Weft reads from
/// an older call. Returns 0 or the negated error number.
long fileStatus(int directory, const char* path, int flags, unsigned wanted,
                struct statx& status) noexcept;

}  // namespace weft::detail
