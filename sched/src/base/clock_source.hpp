#pragma once

#include <weft/clock.hpp>

#include "for_hooks.hpp"
#include "kernel.hpp"

namespace weft::detail {
using WallTime = std::chrono::system_clock::time_point;
}

/// The one source of `Clock::now()`. It follows real time until it is frozen, then moves only when
/// told to. It never goes back, so timers that outlive a freeze stay in order.
namespace weft::detail::clock_source {

[[nodiscard]] WEFT_FOR_HOOKS bool frozen() noexcept;
void freeze() noexcept;
/// For a frozen clock. An earlier time changes nothing.
void advanceTo(Clock::time_point time) noexcept;
/// For a frozen clock, whose wall time then moves on from `time`.
void setWallTime(WallTime time) noexcept;
/// Follows real time again, from the present reading on.
void thaw() noexcept;

/// When the clock will read `time` by itself: never, while it is frozen.
[[nodiscard]] RealTime toRealTime(Clock::time_point time) noexcept;

}  // namespace weft::detail::clock_source
