#pragma once

namespace weft::hooks {

/// Deals with the calls that fibers are making on the descriptor.
void beforeClosing(int descriptor, const void* caller) noexcept;

}  // namespace weft::hooks
