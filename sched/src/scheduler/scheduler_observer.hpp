#pragma once

#include <cstddef>

namespace weft::detail {

/// What the scheduler tells the layers above it.
class SchedulerObserver {
 public:
  /// Called on each carrier's system stack, before it runs any fiber.
  virtual void carrierStarted() noexcept = 0;
  /// Called on a spare carrier's system stack, before its thread ends.
  virtual void carrierEnding() noexcept = 0;

  /// Called by the monitor, once for each stall.
  virtual void stallBegan() noexcept = 0;
  /// Called by the monitor at each tick of a stall, until it returns true.
  virtual bool tryReportStall(std::size_t carrier) noexcept = 0;

 protected:
  ~SchedulerObserver() = default;
};

}  // namespace weft::detail
