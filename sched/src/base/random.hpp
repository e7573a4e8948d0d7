#pragma once

#include <cstdint>

namespace weft::detail {

/// From a generator of the calling OS thread's own. Not for secrets.
std::uint64_t randomBits() noexcept;

/// Makes the calling OS thread's numbers repeat, for the test clock.
void restartRandomBits() noexcept;

}  // namespace weft::detail
