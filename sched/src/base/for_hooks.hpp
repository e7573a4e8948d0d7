#pragma once

/// Exports an internal name for the hooks and inspection libraries, which are always of the same
/// release.
#define WEFT_FOR_HOOKS __attribute__((visibility("default")))
