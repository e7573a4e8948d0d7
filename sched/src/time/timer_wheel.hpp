#pragma once

// A hierarchical timing wheel with nanosecond keys: eleven levels of 64 slots, one for each six-bit
// digit of a time. A timer stands at the level of the highest digit in which it differs from
// `base_`, so the lowest occupied slot holds the earliest timer. When that one is due, `base_`
// moves up to it and the slot's timers spread over the lower levels.
//
// Unlike a wheel that turns with the clock, it needs no wake-up at slot boundaries: each slot knows
// its earliest time. Timers come out in order of time, and equal ones in order of insertion.

#include <array>
#include <cstdint>

#include "timer.hpp"

namespace weft::detail {

class TimerWheel {
 public:
  /// Sets the base of the wheel, which must be empty. The nearer `time` is to the present, the
  /// fewer distant timers share a slot.
  void beginAt(Clock::time_point time) noexcept { base_ = time; }

  /// Constant time, as is `remove`.
  void insert(Timer& timer, Clock::time_point due) noexcept;
  /// Returns false if the timer is not in the wheel.
  bool remove(Timer& timer) noexcept;

  /// The next timer that is due at `now`, or null.
  Timer* popDue(Clock::time_point now) noexcept;

  /// Starts again from `time`, which may be earlier than any before it. Each timer is then due at
  /// `newDue(timer, due)`.
  void restartAt(Clock::time_point time, auto newDue) noexcept {
    IntrusiveList<Timer> all;
    while (Slot* slot = lowestSlot()) {
      Timer& timer = *slot->timers.front();
      remove(timer);
      all.pushBack(timer);
    }
    base_ = time;
    while (Timer* timer = all.popFront()) insert(*timer, newDue(*timer, timer->due_));
  }

  [[nodiscard]] bool empty() noexcept { return lowestSlot() == nullptr; }

  /// No timer is due before this. It can be too early only after a removal from a crowded slot.
  [[nodiscard]] Clock::time_point earliest() noexcept;

 private:
  static constexpr unsigned digitBits = 6;
  static constexpr unsigned slotsPerLevel = 1U << digitBits;
  static constexpr unsigned levels = 11;

  struct Slot {
    IntrusiveList<Timer> timers;
    Clock::time_point earliest;  // A lower bound, within the slot's span.
    std::uint32_t count = 0;
    bool exact = true;  // Some timer is due at `earliest`.
  };

  Slot* lowestSlot() noexcept;

  Clock::time_point base_;
  std::array<std::uint64_t, levels> occupied_{};
  std::array<Slot, std::size_t{levels} * slotsPerLevel> slots_{};
};

}  // namespace weft::detail
