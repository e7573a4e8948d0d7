#include "slow_files.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <array>

#include "sched/src/base/thread_local.hpp"

namespace weft::detail {
namespace {

// Offloading costs some tens of microseconds, which a shorter wait does not repay.
constexpr std::chrono::microseconds minSlowCall{200};
// A file that stays slow holds a carrier for one part in this many.
constexpr int slowTimePerWait = 16;
constexpr std::chrono::seconds maxSlowTime{10};
// Counting a thread's sleeps takes a system call, so one count serves the calls of this interval.
constexpr std::chrono::milliseconds sleepCountInterval{1};

// A slot holds the time until which its file is slow, with a tag of the key in place of the low
// bits. Any thread writes it. A file that loses its slot to another is found slow again.
constexpr std::uint64_t tagMask = 0xffff;
constexpr int slotBits = 10;
constinit std::array<std::atomic<std::uint64_t>, 1U << slotBits> slowUntil{};
// The latest of those times, or zero once that has been seen to pass.
constinit std::atomic<RealTime> lastSlowUntil{};

struct SlowSlot {
  explicit SlowSlot(FileKey file) noexcept
      : hash(static_cast<std::uint64_t>(file) * 0x9e3779b97f4a7c15U) {}

  [[nodiscard]] std::atomic<std::uint64_t>& word() const noexcept {
    return slowUntil[hash >> (64 - slotBits)];
  }
  [[nodiscard]] std::uint64_t wordFor(RealTime time) const noexcept {
    return (time.time_since_epoch().count() & ~tagMask) | (hash >> 32 & tagMask);
  }

  std::uint64_t hash;
};

struct SleepCount {
  RealTime takenAt;
  long sleeps;
};

WEFT_THREAD_LOCAL PerOsThread<SleepCount> lastSleepCount;

long countSleepsOfOsThread() noexcept {
  rusage usage{};
  systemCall(SYS_getrusage, RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

long recentSleepCount(RealTime now) noexcept {
  SleepCount& last = *lastSleepCount;
  if (now - last.takenAt >= sleepCountInterval) last = {now, countSleepsOfOsThread()};
  return last.sleeps;
}

}  // namespace

bool isSlow(FileKey file) noexcept {
  const SlowSlot slot(file);
  const std::uint64_t word = slot.word().load();
  if (word == 0) return false;
  const std::uint64_t now = slot.wordFor(RealClock::now());
  return ((word ^ now) & tagMask) == 0 && now < word;
}

bool anyIsSlow() noexcept {
  RealTime until = lastSlowUntil.load();
  if (until == RealTime()) return false;
  return RealClock::now() < until || !lastSlowUntil.compare_exchange_strong(until, RealTime());
}

void markSlow(FileKey file, RealClock::duration wait) noexcept {
  const SlowSlot slot(file);
  const auto length = std::min<RealClock::duration>(wait * slowTimePerWait, maxSlowTime);
  const RealTime until = RealClock::now() + length;
  slot.word().store(slot.wordFor(until));
  for (RealTime last = lastSlowUntil.load(); last < until;) {
    if (lastSlowUntil.compare_exchange_weak(last, until)) break;
  }
}

CallTimer::CallTimer() noexcept : sleepsBefore_(recentSleepCount(start_)) {}

std::optional<RealClock::duration> CallTimer::waited() const noexcept {
  const RealClock::duration length = RealClock::now() - start_;
  if (length < minSlowCall || countSleepsOfOsThread() == sleepsBefore_) return {};
  return length;
}

}  // namespace weft::detail
