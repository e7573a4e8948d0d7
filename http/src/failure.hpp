#pragma once

#include <string_view>

namespace weft::detail {

/// Gives the exception that is being handled to the error handler, under the name `origin`.
void reportHttpFailure(std::string_view origin);

}  // namespace weft::detail
