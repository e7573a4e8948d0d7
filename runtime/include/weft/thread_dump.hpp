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
  std::uintptr_t object = 0;  ///< The same for all that wait on one of Weft's objects.
  std::uint64_t blocker =
      0;  ///< The thread that it joins, or that locked its mutex and may have ended.
  std::optional<std::size_t> carrier;  ///< Where it runs or last ran. Empty until it starts.
  bool pastQuota = false;              ///< A quota has cancelled it, and it computes on.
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
  std::vector<StackGroup> groups;  ///< Running threads first, then the largest groups.
  /// The ids in each cycle of mutexes and joins. Each thread waits for the next.
  std::vector<std::vector<std::uint64_t>> deadlocks;
  /// Whether a run queue was too long to read, so that some threads yet to start are left out.
  bool queuesCutShort = false;
  std::string whyNoStacks;  ///< Empty unless they were wanted and cannot be had.
};

enum class Stacks : std::uint8_t { none, ofRunning, all };

[[nodiscard]] WEFT_API ThreadSnapshot snapshotThreads(Stacks stacks = Stacks::all);

/// A snapshot as text. Of each group it names the five threads that have waited longest.
[[nodiscard]] WEFT_API std::string threadDump();

/// From now on the signal makes an OS thread of Weft's write `dump()` to stderr. Throws as
/// `SignalSet` does.
WEFT_API void dumpOnSignal(int signal, std::function<std::string()> dump = threadDump);

}  // namespace weft
