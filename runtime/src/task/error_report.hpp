#pragma once

#include <exception>
#include <string_view>

namespace weft::detail {

/// Hands a failure that nobody else will see to the error handler.
void reportError(std::string_view threadName, const std::exception_ptr& error) noexcept;

}  // namespace weft::detail
