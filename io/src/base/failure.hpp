#pragma once

#include <cerrno>
#include <string>
#include <system_error>

#include "sched/src/fiber/parker.hpp"

namespace weft::detail {

/// Converts a system call's negative result.
inline std::error_code errorOf(long result) noexcept {
  return {static_cast<int>(-result), std::generic_category()};
}

inline std::error_code errorIfNegative(long result) noexcept {
  return result < 0 ? errorOf(result) : std::error_code();
}

/// Converts the result of a `noexcept` wait, and throws `Cancelled` if the wait was cancelled.
inline std::error_code errorOfWait(long result) {
  if (result == -ECANCELED && Parker::current().mustStop()) Parker::current().throwCancelled();
  return errorIfNegative(result);
}

/// Throws a `std::system_error` whose message has these parts.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::error_code error, const Parts&... parts) {
  std::string what = "weft: ";
  (what.append(parts), ...);
  throw std::system_error(error, what);
}

}  // namespace weft::detail
