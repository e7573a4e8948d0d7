#pragma once

namespace weft::detail {

/// Makes `exit` stop the virtual threads first, and `fork` leave the child without a runtime.
void installProcessEndHandlers() noexcept;

}  // namespace weft::detail
