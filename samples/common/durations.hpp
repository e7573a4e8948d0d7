#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace samples {

/// Reads `500ms`, `5s`, `1.5m`, `1h30m` or `1d`, and a plain number as seconds. Throws
/// `std::invalid_argument` for anything else, and unless that is from a millisecond to a day.
std::chrono::nanoseconds parseDuration(std::string_view text);

/// In the largest unit of which it is a whole number.
std::string formatDuration(std::chrono::nanoseconds length);

}  // namespace samples
