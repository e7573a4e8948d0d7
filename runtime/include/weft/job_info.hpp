#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <weft/detail/export.hpp>

namespace weft {

struct PeriodicStats {
  std::uint64_t runs = 0;  ///< Those that have ended, the failures among them.
  std::uint64_t failures = 0;
  std::uint64_t skipped = 0;
  std::exception_ptr lastError;  ///< A later success does not clear it.
};

enum class JobState : std::uint8_t {
  waiting,
  running,
  /// A run has been due for over a second, and has not started.
  starved,
  /// Its run is over a second past its `runTimeout`. With no such limit: the run has outlasted the
  /// job's period by that much, and the next is overdue.
  hung,
};

/// The enumerator's name.
WEFT_API const char* toString(JobState state) noexcept;

/// A periodic task at one moment.
struct JobInfo {
  std::string name;  ///< Empty if it was given none.
  std::string executor;
  std::string schedule;  ///< In words, or the cron expression.
  JobState state = JobState::waiting;
  /// As `PeriodicTask::nextRun`.
  std::optional<std::chrono::system_clock::time_point> nextRun;
  std::chrono::nanoseconds runningFor{};  ///< Zero between runs.
  std::chrono::nanoseconds lateBy{};      ///< How long the next run has been due, or else zero.
  PeriodicStats stats;
};

}  // namespace weft
