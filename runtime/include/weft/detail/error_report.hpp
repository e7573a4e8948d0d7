#pragma once

#include <exception>
#include <string_view>
#include <weft/detail/export.hpp>

namespace weft::detail {

/// Hands a failure that nobody else will see to the error handler.
WEFT_API void reportError(std::string_view threadName, const std::exception_ptr& error) noexcept;

}  // namespace weft::detail
