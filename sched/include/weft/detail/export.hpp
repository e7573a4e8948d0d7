#pragma once

#if __cplusplus < 202002L
#error "Weft needs C++20: compile with -std=c++20"
// Unlike #error, a missing file ends the compile before hundreds of other errors.
#include <Weft needs C++20>
#endif

/// Marks a name that the shared library exports. All others are hidden.
#define WEFT_API __attribute__((visibility("default")))
