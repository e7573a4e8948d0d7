#pragma once

#include <cstdint>

namespace weft::detail {

/// Reported or not.
std::uint64_t stallCount() noexcept;

}  // namespace weft::detail
