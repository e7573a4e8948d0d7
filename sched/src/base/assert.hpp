#pragma once

#include "fatal.hpp"

namespace weft::detail {

/// Set by the build option `assertions`. Bookkeeping that only an assertion reads depends on it.
#if defined(WEFT_ASSERTIONS)
inline constexpr bool assertionsEnabled = true;
#else
inline constexpr bool assertionsEnabled = false;
#endif

}  // namespace weft::detail

#define WEFT_QUOTE(text) #text
#define WEFT_QUOTE_VALUE(macro) WEFT_QUOTE(macro)

/// Ends the process if one of Weft's own invariants does not hold. Without the build option
/// `assertions` the condition is compiled and never evaluated, so it must have no side effects.
#define WEFT_ASSERT(condition)                                 \
  (!::weft::detail::assertionsEnabled || (condition)           \
       ? static_cast<void>(0)                                  \
       : ::weft::detail::fatal("assertion failed at " __FILE__ \
                               ":" WEFT_QUOTE_VALUE(__LINE__) ": " #condition))
