#pragma once

#include <cstdint>

namespace weft {

/// Orders the tasks of one executor. A task does not start while any above it can go on.
enum class Priority : std::uint8_t { low, normal, high };

}  // namespace weft
