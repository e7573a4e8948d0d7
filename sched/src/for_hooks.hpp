#pragma once

/// Exports an internal name for the hooks library, which is always of the same release.
#define WEFT_FOR_HOOKS __attribute__((visibility("default")))
