#pragma once

#include <initializer_list>
#include <string_view>

namespace weft::detail {

/// Writes `weft: `, the parts and a newline to stderr in one call. Safe in a signal handler.
void writeDiagnostic(std::initializer_list<std::string_view> parts) noexcept;

/// For a state from which the process cannot go on safely.
[[noreturn]] void fatal(std::string_view message) noexcept;

}  // namespace weft::detail
