#pragma once

#include <weft/thread_dump.hpp>

namespace weft::detail {

std::string textOf(const ThreadSnapshot& snapshot);

}  // namespace weft::detail
