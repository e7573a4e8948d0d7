#pragma once

#include <initializer_list>
#include <string_view>

#include "for_hooks.hpp"

namespace weft::detail {

/// Writes `weft: `, the parts and a newline to stderr in one call. Safe in a signal handler.
WEFT_FOR_HOOKS void writeDiagnostic(std::initializer_list<std::string_view> parts) noexcept;

/// For long text, from a thread that may block. It does not take stdio's lock, which a stuck
/// thread may hold.
void writeToStderr(std::string_view text) noexcept;

/// For a state from which the process cannot go on safely.
[[noreturn]] WEFT_FOR_HOOKS void fatal(std::string_view message) noexcept;

}  // namespace weft::detail
