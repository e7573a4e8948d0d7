#pragma once

namespace weft::detail {

/// Makes a fault in a fiber's guard end the process with the thread's name and stack size. Any
/// other SIGSEGV goes to whatever handled it before.
void installOverflowHandler() noexcept;

}  // namespace weft::detail
