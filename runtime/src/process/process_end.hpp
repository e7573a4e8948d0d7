#pragma once

namespace weft::detail {

/// Makes `exit` on Weft's threads and on the main thread stop the carriers first. Loading the
/// library does so; call it in case the runtime starts even earlier.
void prepareExitNotice() noexcept;

/// Makes `exit` stop the virtual threads first, and `fork` leave the child without a runtime.
void installProcessEndHandlers() noexcept;

}  // namespace weft::detail
