#pragma once

#include <cstddef>
#include <cstdint>

namespace weft::detail {

/// Takes over the decisions that the scheduler otherwise leaves to real time. The test clock is the
/// only one. While it is installed, new fibers go to one carrier, no fiber migrates, and every
/// switch takes the slow path, which is the only place that asks it.
class SchedulingPolicy {
 public:
  /// The index of that carrier.
  static constexpr std::size_t carrier = 0;

  /// Different for each installation, and never zero. New stacks are marked with it.
  [[nodiscard]] virtual std::uint32_t epoch() const noexcept = 0;
  /// Says that something which `step` waits for may have ended. Any thread may call it.
  virtual void reconsider() noexcept = 0;

  // Only its carrier calls these.

  /// Whether a fiber that has reached a point where it could yield should do so.
  [[nodiscard]] virtual bool sliceUsedUp() noexcept = 0;
  /// Makes work for an empty run queue. Returns false if the carrier has to wait for other threads.
  virtual bool step() noexcept = 0;
  /// Whether `reconsider` has been called since the last `step`.
  [[nodiscard]] virtual bool hasNews() const noexcept = 0;

 protected:
  ~SchedulingPolicy() = default;
};

}  // namespace weft::detail
