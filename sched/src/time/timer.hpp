#pragma once

#include <cstdint>
#include <optional>
#include <weft/clock.hpp>
#include <weft/detail/intrusive_list.hpp>

#include "sched/src/base/clock_source.hpp"

namespace weft::detail {

/// Something that the delay scheduler does at a time. Neither step may run user code.
class Timer : public ListLinks<Timer> {
 public:
  /// Called when the timer is due, under the lock that `DelayScheduler::disarm` takes. If it
  /// returns false, the scheduler does not touch the timer again.
  virtual bool claimExpiry() noexcept { return true; }

  /// Follows a true `claimExpiry`, outside the lock. The timer must live until then.
  virtual void expire() noexcept = 0;

  /// For a timer on the wall clock. If that is set back to before this time, the timer expires at
  /// once, since its own time was worked out from a wrong one.
  [[nodiscard]] virtual WallTime validFrom() const noexcept { return {}; }

  // Between two armings, its owner may keep here the wall time for the next.
  void setWallDue(std::optional<WallTime> due) noexcept {
    hasWallDue_ = due.has_value();
    if (due) due_ = Clock::time_point(due->time_since_epoch());
  }
  [[nodiscard]] std::optional<WallTime> wallDue() const noexcept {
    return hasWallDue_ ? std::optional(WallTime(due_.time_since_epoch())) : std::nullopt;
  }

 protected:
  ~Timer() = default;

 private:
  friend class TimerWheel;
  friend class DelayScheduler;

  static constexpr std::uint16_t noSlot = UINT16_MAX;

  Clock::time_point due_;
  std::uint16_t slot_ = noSlot;
  std::uint16_t shard_ = 0;
  bool hasWallDue_ = false;
};

}  // namespace weft::detail
