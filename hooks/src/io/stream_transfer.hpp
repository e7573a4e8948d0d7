#pragma once

#include <sys/uio.h>

#include <span>

#include "io/internal/hooks_api.hpp"

namespace weft::hooks {

/// For a fiber that may park: a read or write on a pipe, a terminal, an eventfd or the like. `type`
/// is its S_IFMT bits. Returns the result or the negated error number.
long transferOnStream(detail::Direction direction, int descriptor, mode_t type,
                      std::span<const iovec> pieces) noexcept;

}  // namespace weft::hooks
