#pragma once

#include <string>
#include <string_view>
#include <weft/thread_dump.hpp>

namespace weft::detail {

/// What weft-top shows, as JSON.
std::string overviewJson();

/// A dump of the threads in the row that has this `key`, and of all that are in a deadlock with
/// them.
std::string stacksOfRow(std::string_view key, Frames frames);

}  // namespace weft::detail
