#pragma once

#include <functional>
#include <weft/thread_dump.hpp>

namespace weft {

/// A thread that has held its carrier for over 100 ms while others wait for it, and is blocked or
/// has had 50 ms of CPU time.
struct Stall {
  ThreadInfo thread;
  std::string systemCall;  ///< Empty unless it is blocked in one.
  std::vector<StackFrame> stack;
  std::vector<ThreadInfo> behind;  ///< The threads that wait for that carrier.
  std::uint64_t unreported = 0;    ///< The stalls since the last report.
};

[[nodiscard]] WEFT_API std::string toString(const Stall& stall);

using StallHandler = std::function<void(const Stall&)>;

/// The handler runs on an OS thread of its own, at most once in ten seconds. Setting one begins
/// that count afresh. An empty one restores the default, which prints to stderr. A report that is
/// under way still goes to the one before, so a handler should own what it uses.
WEFT_API void setStallHandler(StallHandler handler);

}  // namespace weft
