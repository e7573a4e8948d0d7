#include "wall_clock_wait.hpp"

#include "fiber.hpp"

namespace weft::detail {

// The test clock's wall time is not the kernel's, which `end` is.
WallClockWait::WallClockWait(Deadline deadline, std::optional<WallTime> end) noexcept
    : deadline_(deadline) {
  if (Fiber* fiber = Fiber::current(); fiber && !clock_source::frozen())
    fiber->timeout().setWallDue(end);
}

WallClockWait::~WallClockWait() {
  if (Fiber* fiber = Fiber::current()) fiber->timeout().setWallDue(std::nullopt);
}

}  // namespace weft::detail
