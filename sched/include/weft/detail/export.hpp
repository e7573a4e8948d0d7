#pragma once

/// Marks a name that the shared library exports. All others are hidden.
#define WEFT_API __attribute__((visibility("default")))
