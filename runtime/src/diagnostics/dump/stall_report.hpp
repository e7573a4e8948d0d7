#pragma once

#include <cstddef>
#include <cstdint>

namespace weft::detail {

/// Counts a stall. The monitor calls it once for each.
void countStall() noexcept;
/// Starts a report on a thread of its own. Returns false if that has to wait: ask again later.
bool offerStallForReport(std::size_t carrier) noexcept;

/// How many stalls there have been, reported or not.
std::uint64_t stallCount() noexcept;

}  // namespace weft::detail
