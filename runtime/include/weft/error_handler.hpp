#pragma once

#include <exception>
#include <functional>
#include <string_view>
#include <weft/detail/export.hpp>

namespace weft {

using ErrorHandler = std::function<void(std::string_view threadName, std::exception_ptr error)>;

/// Sets what gets an exception that escapes a virtual thread or a periodic run, or that sits in a
/// future that is dropped unread. An empty handler restores the default, which prints the thread's
/// name and `what()` on stderr.
///
/// It runs on the thread that failed or that dropped the future, so several calls may be under way
/// at once. It may wait. If it throws, both exceptions are printed.
WEFT_API void setErrorHandler(ErrorHandler handler);

}  // namespace weft
