#include "timer_wheel.hpp"

#include <algorithm>
#include <bit>

namespace weft::detail {
namespace {

// Up to this many timers are searched to save a wake-up for one that has been removed.
constexpr std::uint32_t maxSearchLength = 256;

std::uint64_t bits(Clock::time_point time) noexcept {
  return static_cast<std::uint64_t>(time.time_since_epoch().count());
}

}  // namespace

void TimerWheel::insert(Timer& timer, Clock::time_point due) noexcept {
  due = std::max(due, base_);
  const auto highestBit =
      63U - static_cast<unsigned>(std::countl_zero((bits(due) ^ bits(base_)) | 1));
  const unsigned level = highestBit / digitBits;
  const auto digit = static_cast<unsigned>(bits(due) >> (level * digitBits)) % slotsPerLevel;
  timer.due_ = due;
  timer.slot_ = static_cast<std::uint16_t>(level * slotsPerLevel + digit);

  Slot& slot = slots_[timer.slot_];
  if (slot.count++ == 0 || due <= slot.earliest) {
    slot.earliest = due;
    slot.exact = true;
  }
  slot.timers.pushBack(timer);
  occupied_[level] |= std::uint64_t{1} << digit;
}

bool TimerWheel::remove(Timer& timer) noexcept {
  if (timer.slot_ == Timer::noSlot) return false;
  Slot& slot = slots_[timer.slot_];
  slot.timers.remove(timer);
  if (timer.due_ == slot.earliest) slot.exact = false;
  if (--slot.count == 0) {
    occupied_[timer.slot_ / slotsPerLevel] &= ~(std::uint64_t{1} << (timer.slot_ % slotsPerLevel));
  }
  timer.slot_ = Timer::noSlot;
  return true;
}

TimerWheel::Slot* TimerWheel::lowestSlot() noexcept {
  for (unsigned level = 0; level < levels; ++level) {
    if (occupied_[level] == 0) continue;
    const auto digit = static_cast<unsigned>(std::countr_zero(occupied_[level]));
    return &slots_[level * slotsPerLevel + digit];
  }
  return nullptr;
}

Timer* TimerWheel::popDue(Clock::time_point now) noexcept {
  for (;;) {
    Slot* slot = lowestSlot();
    if (!slot || slot->earliest > now) return nullptr;
    Timer* first = slot->timers.front();
    if (first->due_ == slot->earliest) {
      remove(*first);
      return first;
    }
    // All of these share the slot's digit with the new base, so they land on lower levels.
    base_ = slot->earliest;
    while (Timer* timer = slot->timers.front()) {
      remove(*timer);
      insert(*timer, timer->due_);
    }
  }
}

Clock::time_point TimerWheel::earliest() noexcept {
  Slot* slot = lowestSlot();
  if (!slot) return Clock::time_point::max();
  if (!slot->exact && slot->count <= maxSearchLength) {
    slot->earliest = Clock::time_point::max();
    for (Timer* timer = slot->timers.front(); timer; timer = timer->listNext) {
      slot->earliest = std::min(slot->earliest, timer->due_);
    }
    slot->exact = true;
  }
  return slot->earliest;
}

}  // namespace weft::detail
