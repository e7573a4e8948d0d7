// std::future, latch, barrier, semaphore, atomic waits and the guards of statics reach the kernel
// through `syscall`. A fiber waits in a parking lot, and each wake goes to the kernel and the lot.
//
// Another process's wake passes no hook here, so a wait on shared memory is left to the kernel. The
// flag does not tell which is which, because libstdc++ never sets FUTEX_PRIVATE_FLAG.
//
// libstdc++ wakes all waiters of a semaphore for each permit, and for an `atomic<bool>` a sixteenth
// of all that wait for any. That would be quadratic. Its waiters can be told by their yielding four
// times first, as only code that polls its condition does. They are woken in a relay. For those
// that wait while the word is zero, the relay ends when it is zero again: a poller cannot tell that
// from having come to wait a moment later.

#include "futex.hpp"

#include <climits>

#include "hooks/src/base/clock_limit.hpp"
#include "hooks/src/base/hook.hpp"
#include "parking_lot.hpp"

namespace weft::hooks {
namespace {

constinit Buckets<16384> futexBuckets{};
constinit ParkingLot futexWaiters(futexBuckets, WaitReason::futex, ParkingLot::SignalSafe::yes);

constexpr std::uint8_t yieldsOfAPoller = 4;
WEFT_THREAD_LOCAL std::uint8_t yieldsSinceWait = 0;

// A word has four bytes, and so addresses to spare for its two queues of pollers.
const void* pollersOf(const void* word, bool forZero) noexcept {
  return static_cast<const std::byte*>(word) + (forZero ? 1 : 2);
}

// Waking too many does no harm, so these ignore how many were asked for.
int wakePollers(const void* word) noexcept {
  const bool any = futexWaiters.startRelay(pollersOf(word, true));
  return futexWaiters.startRelay(pollersOf(word, false)) || any ? 1 : 0;
}

long trap(long number, const SystemCallArguments& with) noexcept {
  return trapToKernel(number, with[0], with[1], with[2], with[3], with[4], with[5]);
}

// Asks for a second view of the page, where it is, which cannot be had. The kernel refuses a
// private mapping sooner and with another error. It also logs that once, so this is not the first
// choice.
bool isSharedByRemapping(std::uintptr_t page) noexcept {
  return systemCall(SYS_mremap, page * pageSize(), 0, pageSize(), 0) != -EINVAL;
}

// The page map cannot be read without /proc, or after the process has changed its user.
bool isInSharedMemory(const void* address) noexcept {
  // A descriptor or an error. Set once, by whoever tries first.
  constexpr long untried = LONG_MIN;
  static constinit std::atomic<long> pageMap{untried};
  if (long none = untried; pageMap.load() == untried) {
    const long opened =
        systemCall(SYS_openat, AT_FDCWD, "/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (!pageMap.compare_exchange_strong(none, opened) && opened >= 0) {
      systemCall(SYS_close, opened);
    }
  }
  constexpr std::uint64_t fileOrShared = std::uint64_t{1} << 61;
  std::uint64_t entry = 0;
  const std::uintptr_t page = reinterpret_cast<std::uintptr_t>(address) / getpagesize();
  const long size =
      systemCall(SYS_pread64, pageMap.load(), &entry, sizeof entry, page * sizeof entry);
  return size == sizeof entry ? (entry & fileOrShared) != 0 : isSharedByRemapping(page);
}

long waitOnFiber(const SystemCallArguments& with) noexcept {
  auto* word = std::bit_cast<std::uint32_t*>(with[0]);
  const auto operation = static_cast<int>(with[1]);
  const auto expected = static_cast<std::uint32_t>(with[2]);
  const auto* time = std::bit_cast<const timespec*>(with[3]);
  const bool absolute = (operation & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
  const bool realTime = operation & FUTEX_CLOCK_REALTIME;
  const auto mask = absolute ? static_cast<std::uint32_t>(with[5]) : FUTEX_BITSET_MATCH_ANY;
  const bool polls = std::exchange(yieldsSinceWait, 0) == yieldsOfAPoller &&
                     mask == FUTEX_BITSET_MATCH_ANY && !Parker::current().flags().pinned();
  Sleeper sleeper(word);
  if (polls) sleeper.address = pollersOf(word, expected == 0);
  sleeper.mask = mask;
  if ((time && !isLength(*time)) || sleeper.mask == 0 || (realTime && !absolute)) {
    return trap(SYS_futex, with);
  }

  // This moves no waiter. It checks the address and the value, and without the private flag it
  // gives the process its own copy of a page of initialised data.
  const int compare = FUTEX_CMP_REQUEUE | (operation & FUTEX_PRIVATE_FLAG);
  if (const long refused = systemCall(SYS_futex, word, compare, 0, 0, word, expected);
      refused < 0) {
    return refused;
  }
  if (!(operation & FUTEX_PRIVATE_FLAG) && isInSharedMemory(word)) {
    return callThatMayWaitLong([&] { return trap(SYS_futex, with); });
  }

  const ClockLimit limit = time && absolute
                               ? ClockLimit(realTime ? CLOCK_REALTIME : CLOCK_MONOTONIC, *time)
                               : ClockLimit();
  if (!futexWaiters.join(sleeper, [&] { return std::atomic_ref(*word).load() == expected; })) {
    return -EAGAIN;
  }
  if (!futexWaiters.park(sleeper, absolute ? limit.deadline() : deadlineIn(time)))
    return !absolute || limit.confirmExpiry() ? -ETIMEDOUT : 0;
  if (polls)
    futexWaiters.continueRelay(sleeper.address,
                               [&] { return expected == 0 && std::atomic_ref(*word).load() == 0; });
  return 0;
}

// The kernel has had the call, which makes for the waker's fence. Returns the new result.
long wakeFibers(const SystemCallArguments& with, long wokenByKernel) noexcept {
  const auto* word = std::bit_cast<const void*>(with[0]);
  const int most = std::max(static_cast<int>(with[2]), 1);
  const auto wake = [](const void* address, int count, std::uint32_t mask) {
    return futexWaiters.wake(address, count, mask) + wakePollers(address);
  };
  const auto result = [&](int woken) { return std::min<long>(most, wokenByKernel + woken); };
  switch (static_cast<int>(with[1]) & FUTEX_CMD_MASK) {
    case FUTEX_WAKE:
      return result(wake(word, most, FUTEX_BITSET_MATCH_ANY));
    case FUTEX_WAKE_BITSET:
      return result(wake(word, most, static_cast<std::uint32_t>(with[5])));
    // A futex wait may always end early, so these wake all whom they might concern.
    case FUTEX_WAKE_OP:
      wake(std::bit_cast<const void*>(with[4]), INT32_MAX, FUTEX_BITSET_MATCH_ANY);
      [[fallthrough]];
    case FUTEX_REQUEUE:
    case FUTEX_CMP_REQUEUE:
      wake(word, INT32_MAX, FUTEX_BITSET_MATCH_ANY);
      return wokenByKernel;
    default:
      return wokenByKernel;
  }
}

}  // namespace

void noteYield() noexcept {
  if (yieldsSinceWait < yieldsOfAPoller) ++yieldsSinceWait;
}

void awaitChangeOf(std::atomic<std::uint32_t>& word, std::uint32_t expected, bool parks) noexcept {
  if (!parks) return futexWait(word, expected);
  Sleeper sleeper(&word);
  if (futexWaiters.join(sleeper, [&] { return word.load() == expected; }))
    futexWaiters.park(sleeper, {});
}

void wakeAllOn(std::atomic<std::uint32_t>& word) noexcept {
  futexWake(&word, INT32_MAX);
  futexWaiters.wakeAll(&word);
}

long futexCall(const SystemCallArguments& with, const void* caller) noexcept {
  const int command = static_cast<int>(with[1]) & FUTEX_CMD_MASK;
  if (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) {
    if (mayPark(caller)) return waitOnFiber(with);
    const lifecycle::ExitWait wait(lifecycle::NeedsFibers::perhaps);
    return trap(SYS_futex, with);
  }
  const long result = trap(SYS_futex, with);
  return result < 0 ? result : wakeFibers(with, result);
}

}  // namespace weft::hooks
