#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>
#include <weft/delay_histogram.hpp>
#include <weft/executor_service.hpp>

namespace weft {

enum class IoMode : std::uint8_t { uring, epoll };

enum class GuardScheme : std::uint8_t {
  markers,   ///< The kernel's guard markers, from Linux 6.13.
  mprotect,  ///< A bounded set of guards that move to the stacks that run.
};

struct CarrierLoad {
  int osThread = 0;
  std::chrono::nanoseconds cpu{};
  std::size_t queued = 0;
  std::chrono::nanoseconds heldFor{};  ///< By one thread that does not yield, or else zero.
};

/// The sum of all executors of one name, also of those that have gone. A name that no executor has
/// keeps its totals until 4,096 other names have gone out of use after it.
struct ExecutorLoad {
  std::string name;
  ExecutorStats tasks;
  /// How long its tasks have held carriers. For a tenant, also that of the threads that they start.
  std::chrono::nanoseconds cpu{};
};

/// How the runtime is set up, what it is doing, and counts since it started.
struct RuntimeStats {
  std::size_t carriers = 0;
  std::size_t spareCarriers = 0;           ///< Those that now stand in for blocked ones.
  std::uint64_t spareCarriersStarted = 0;  ///< OS threads that have been started for that.
  IoMode ioMode = IoMode::uring;
  std::string whyEpoll;  ///< Empty with io_uring.
  GuardScheme guardScheme = GuardScheme::markers;
  std::size_t blockingThreads = 0;
  std::size_t blockingCallsQueued = 0;

  // Read one after another, so they add up exactly only at rest.
  std::size_t threadsRunning = 0;
  std::size_t threadsRunnable = 0;
  std::size_t threadsWaiting = 0;
  std::size_t threadsHibernating = 0;  ///< Among those.
  std::size_t threadsPastQuota = 0;    ///< Those that a quota has cancelled, and that compute on.
  std::uint64_t threadsStarted = 0;

  std::size_t stackBytesReserved = 0;  ///< Address space.
  std::size_t stackBytesResident = 0;  ///< An estimate beyond some 4,000 stacks.

  std::uint64_t stackTrims = 0;  ///< Times that a long-parked thread's spare pages went back.

  /// From when a thread could run until it did. A busy carrier's counts are scaled up from samples.
  DelayHistogram schedulingDelay;
  /// From a deadline until the delay scheduler acted on it.
  DelayHistogram timerLateness;
  std::uint64_t stalls = 0;

  std::vector<CarrierLoad> carrierLoads;  ///< Without the spares.
  std::vector<ExecutorLoad> executors;    ///< By name.

  std::uint64_t preemptions = 0;        ///< Times that a thread was switched out while it computed.
  std::uint64_t steals = 0;             ///< Threads that a carrier took from another's queue.
  std::uint64_t migrations = 0;         ///< Started threads that changed carrier.
  std::uint64_t refusedMigrations = 0;  ///< Times that a pinned one woke for a stuck carrier.
  std::uint64_t unblockerWakeups = 0;   ///< Socket waits ended in place of a stuck carrier.
};

/// Starts the runtime if it has not started.
[[nodiscard]] WEFT_API RuntimeStats runtimeStats();

/// These figures and those of `loadSnapshot` in Prometheus's text format. Tenants with the same
/// name are added up.
[[nodiscard]] WEFT_API std::string metricsText();

}  // namespace weft
