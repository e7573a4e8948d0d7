#pragma once

#include <cstdint>

#include "sched/src/base/assert.hpp"
#include "sched/src/base/critical_section.hpp"
#include "sched/src/base/peek.hpp"

namespace weft::detail {

/// Everything about a fiber that a switch must attend to, in one word. The word is the only record
/// of these conditions, so the fast-path switch applies exactly when it is zero for both fibers.
///
/// It belongs to whoever has the fiber: the fiber itself while it runs, and otherwise the thread
/// that has claimed its wait, taken it from a queue or blocked its resumption.
class SwitchFlags {
 public:
  enum Flag : std::uint64_t {
    hasAccount = 1U << 0,         ///< It is queued with its tenant, which is charged for its time.
    timesRuns = 1U << 1,          ///< It is told how long each of its runs lasts.
    timesQueueing = 1U << 2,      ///< Its present wait for a carrier is a sample of the delay.
    ownSignalMask = 1U << 3,      ///< Its carrier has that mask only while it runs.
    movableGuard = 1U << 4,       ///< Its stack's guard may be taken away while it is suspended.
    trimmed = 1U << 5,            ///< Its stack is new, trimmed or hibernating.
    preempted = 1U << 6,          ///< It was suspended at an arbitrary instruction.
    outlivedTask = 1U << 7,       ///< The CPU quota of its account no longer applies to it.
    outlivedOuterTask = 1U << 8,  ///< Nor does that of the outer account.
  };

  [[nodiscard]] bool none() const noexcept { return word_ == 0; }
  /// Whether any of the given flags is set.
  [[nodiscard]] bool has(std::uint64_t flags) const noexcept { return (word_ & flags) != 0; }
  /// A hint, for a thread that does not have the fiber.
  [[nodiscard]] bool peekHas(Flag flag) const noexcept { return (peek(word_) & flag) != 0; }
  void set(Flag flag, bool on = true) noexcept { word_ = on ? word_ | flag : word_ & ~flag; }
  void clear(Flag flag) noexcept { set(flag, false); }

  /// A pinned fiber resumes only on the carrier that it last ran on. Pins nest.
  void pin() noexcept { add(onePin); }
  void unpin() noexcept {
    WEFT_ASSERT(pinned());
    add(-onePin);
  }
  [[nodiscard]] bool pinned() const noexcept { return has(oneBan - onePin); }

  /// Under a ban, waits block the carrier. Bans nest, and lifting one too many does nothing.
  void banParking() noexcept { add(oneBan); }
  void liftParkingBan() noexcept {
    if (parkingBanned()) add(-oneBan);
  }
  [[nodiscard]] bool parkingBanned() const noexcept { return word_ >= oneBan; }

 private:
  // A preemption in the middle would change other bits.
  void add(std::uint64_t amount) noexcept {
    const CriticalSection whole;
    word_ += amount;
  }

  static constexpr std::uint64_t onePin = std::uint64_t{1} << 16;
  static constexpr std::uint64_t oneBan = std::uint64_t{1} << 40;

  std::uint64_t word_ = 0;
};

}  // namespace weft::detail
