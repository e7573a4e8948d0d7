#pragma once

#include <string>

namespace weft::detail {

/// What weft-top shows, as JSON.
std::string overviewJson();

}  // namespace weft::detail
