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
// A file that has been quick may hold carriers this long before it counts as slow. Threads that
// share a file or a folder now and then wait for its lock, and would wait more if their calls were
// offloaded.
constexpr std::chrono::milliseconds maxFreeWait{2};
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

  /// When the file's slowness ends or has ended. Zero if the slot is another's.
  [[nodiscard]] RealTime until() const noexcept {
    const std::uint64_t held = word().load();
    return held == wordFor(timeIn(held)) ? timeIn(held) : RealTime();
  }
  static RealTime timeIn(std::uint64_t word) noexcept {
    return RealTime(RealClock::duration(word & ~tagMask));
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
  const RealTime until = SlowSlot(file).until();
  return until != RealTime() && RealClock::now() < until;
}

bool anyIsSlow() noexcept {
  RealTime until = lastSlowUntil.load();
  if (until == RealTime()) return false;
  return RealClock::now() < until || !lastSlowUntil.compare_exchange_strong(until, RealTime());
}

void markSlow(FileKey file, RealClock::duration wait) noexcept {
  const SlowSlot slot(file);
  const RealTime now = RealClock::now();
  const RealTime paidUntil = std::max(slot.until(), now - maxFreeWait * slowTimePerWait);
  const RealTime until = std::min<RealTime>(paidUntil + wait * slowTimePerWait, now + maxSlowTime);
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
