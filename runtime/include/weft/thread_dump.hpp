#pragma once

// Any thread may take a dump, also while every carrier is stuck. A virtual thread parks meanwhile,
// and cancellation does not interrupt it. The others go on running, so a dump is not of one
// instant.

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include <weft/detail/export.hpp>
#include <weft/job_info.hpp>

namespace weft {

/// What is not known is empty or zero.
struct StackFrame {
  std::uintptr_t address = 0;  ///< Within the module. Inlined calls share it with their caller.
  std::string module;
  std::string function;
  std::string file;
  int line = 0;
};

enum class Activity : std::uint8_t { running, runnable, waiting };

WEFT_API const char* toString(Activity activity) noexcept;

struct ThreadInfo {
  std::uint64_t id = 0;
  std::string name;
  std::string executor;  ///< Empty unless it is an executor's task.
  /// Since it last ran, or for a running one since it began to hold its carrier.
  std::chrono::milliseconds since{};
  std::uintptr_t object = 0;  ///< The same for all that wait on one lock, channel or the like.
  /// The id of the thread that it joins, or that locked its mutex and may have ended.
  std::uint64_t blocker = 0;
  std::optional<std::size_t> carrier;  ///< Where it runs or last ran. Empty until it starts.
  bool pastQuota = false;              ///< A quota has cancelled it, and it computes on.
  bool preempted = false;              ///< It is runnable, and was switched out while it computed.
  int osThread = 0;  ///< The kernel's id, if it is an ordinary thread. `id` is then 10^15 more.
};

/// Threads that are doing the same thing in the same place.
struct StackGroup {
  Activity activity = Activity::running;
  std::string_view waitsFor;      ///< In words, for waiting threads. The text is static.
  std::string systemCall;         ///< For a running thread that is blocked in one.
  std::vector<StackFrame> stack;  ///< Innermost first, and at most 128 calls deep.
  std::vector<ThreadInfo> threads;
};

struct ThreadSnapshot {
  /// Running threads, then those past a quota, then those that others wait for, each before its
  /// waiters, then preempted ones, and then the largest groups.
  std::vector<StackGroup> groups;
  /// The ordinary threads that wait for a lock, or that another thread is known to wait for, or
  /// that are in a deadlock. `running` means only that no wait of theirs is known.
  std::vector<StackGroup> ordinaryThreads;
  /// The ids in each cycle of mutexes and joins. Each thread waits for the next.
  std::vector<std::vector<std::uint64_t>> deadlocks;
  /// Whether a run queue was too long to read, so that some threads yet to start are left out.
  bool queuesCutShort = false;
  std::string whyNoStacks;  ///< Empty unless they were wanted and cannot be had.
  /// All periodic tasks: the hung first, then the starved and the running.
  std::vector<JobInfo> jobs;
};

enum class Stacks : std::uint8_t { none, ofRunning, all };

/// `ofProgram` leaves out the frames of Weft, `std::invoke` and `std::function`, except for the
/// call by which the program entered Weft.
enum class Frames : bool { ofProgram, all };

[[nodiscard]] WEFT_API ThreadSnapshot snapshotThreads(Stacks stacks = Stacks::all,
                                                      Frames frames = Frames::ofProgram);

/// A snapshot as text. Of each group it names the five threads that have waited longest.
[[nodiscard]] WEFT_API std::string toString(const ThreadSnapshot& snapshot);
/// The text of `snapshotThreads()`.
[[nodiscard]] WEFT_API std::string threadDump();

/// From now on the signal makes an OS thread of Weft's write `dump()` to stderr. Throws as
/// `SignalSet` does.
WEFT_API void dumpOnSignal(int signal, std::function<std::string()> dump = threadDump);

}  // namespace weft
