#include "wait_note.hpp"

#include <algorithm>
#include <array>

#include "sched/src/glibc/handles.hpp"

namespace weft::detail {

// A sequence lock. Whoever moves `sequence` from free to writing owns the slot until it is free
// again.
struct alignas(cacheLine) NoteSlot {
  enum Phase : std::uint32_t { free, writing, standing, phases = 4 };

  std::atomic<std::uint32_t> sequence{0};
  std::atomic<pid_t> thread{0};
  std::atomic<const void*> awaited{nullptr};
  std::atomic<RealTime> since{};
  std::atomic<WaitReason> reason{};
  std::atomic<bool> endless{false};
  std::atomic<bool> heldByWaiter{false};
};

namespace {

constexpr std::size_t maxProbes = 16;

constinit std::array<NoteSlot, 2048> noteSlots{};

}  // namespace

// Release: a reader that sees a field's new value also sees the sequence that came before it.
WaitNote::WaitNote(WaitReason reason, const void* awaited, Endless endless, pid_t owner) noexcept {
  constexpr auto release = std::memory_order_release;
  const pid_t self = glibc::kernelIdOf(pthread_self());
  for (std::size_t i = 0; i < maxProbes && !slot_; ++i) {
    NoteSlot& slot = noteSlots[(static_cast<std::size_t>(self) + i) % noteSlots.size()];
    std::uint32_t before = slot.sequence.load();
    if (before % NoteSlot::phases != NoteSlot::free ||
        !slot.sequence.compare_exchange_strong(before, before + NoteSlot::writing))
      continue;
    slot.thread.store(self, release);
    slot.awaited.store(awaited, release);
    slot.since.store(RealClock::now(), release);
    slot.reason.store(reason, release);
    slot.endless.store(endless == Endless::yes, release);
    slot.heldByWaiter.store(owner == self, release);
    slot.sequence.store(before + NoteSlot::standing, release);
    slot_ = &slot;
  }
}

WaitNote::~WaitNote() {
  if (slot_)
    slot_->sequence.store(slot_->sequence.load() - NoteSlot::standing + NoteSlot::phases,
                          std::memory_order_release);
}

std::vector<NotedWait> WaitNote::all() {
  std::vector<NotedWait> waits;
  for (const NoteSlot& slot : noteSlots) {
    const std::uint32_t sequence = slot.sequence.load();
    if (sequence % NoteSlot::phases != NoteSlot::standing) continue;
    const NotedWait wait{slot.thread,  slot.since,   slot.reason,
                         slot.awaited, slot.endless, slot.heldByWaiter};
    if (slot.sequence.load() == sequence) waits.push_back(wait);
  }
  std::ranges::sort(waits, {},
                    [](const NotedWait& wait) { return std::pair(wait.thread, wait.since); });
  const auto ofOneThread = [](const NotedWait& a, const NotedWait& b) {
    return a.thread == b.thread;
  };
  waits.erase(std::unique(waits.begin(), waits.end(), ofOneThread), waits.end());
  return waits;
}

}  // namespace weft::detail
