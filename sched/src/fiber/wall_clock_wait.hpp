#pragma once

#include <optional>
#include <weft/deadline.hpp>

#include "sched/src/base/clock_source.hpp"
#include "sched/src/base/for_hooks.hpp"

namespace weft::detail {

/// A deadline that may stand for a time of the wall clock. While such a one lives, the calling
/// fiber's timed parks last until that time, also if the clock jumps. So make it a temporary in the
/// call that parks.
class WEFT_FOR_HOOKS WallClockWait {
 public:
  /// `deadline` is when the wall clock will read `end` if it does not jump.
  WallClockWait(Deadline deadline, std::optional<WallTime> end) noexcept;
  ~WallClockWait();
  WallClockWait(const WallClockWait&) = delete;
  WallClockWait& operator=(const WallClockWait&) = delete;

  operator Deadline() const noexcept { return deadline_; }

 private:
  Deadline deadline_;
};

}  // namespace weft::detail
