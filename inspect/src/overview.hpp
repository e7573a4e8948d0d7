#pragma once

#include <string>
#include <string_view>
#include <weft/thread_dump.hpp>

namespace weft::detail {

/// What weft-top shows, as JSON.
std::string overviewJson();

/// A dump of the threads in one row of that. `row` is a JSON array of its name, state and wait.
std::string stacksOfRow(std::string_view row, Frames frames);

}  // namespace weft::detail
