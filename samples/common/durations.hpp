#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace samples {

/// As `weft::parseDuration`, and also throws unless the result is from a millisecond to a day.
std::chrono::nanoseconds parseDuration(std::string_view text);

/// In the largest unit of which it is a whole number.
std::string formatDuration(std::chrono::nanoseconds length);

}  // namespace samples
