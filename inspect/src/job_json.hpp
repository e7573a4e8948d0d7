#pragma once

#include <span>
#include <weft/clock.hpp>
#include <weft/job_info.hpp>

#include "json.hpp"

namespace weft::detail {

/// An array with an object for each job. Its times are in seconds.
inline Json jobsJson(std::span<const JobInfo> jobs) {
  using Seconds = std::chrono::duration<double>;
  const auto now = Clock::wallNow();
  Json all = Json::array();
  for (const JobInfo& job : jobs) {
    all.push_back({{"name", job.name},
                   {"executor", job.executor},
                   {"schedule", job.schedule},
                   {"state", toString(job.state)},
                   {"runningFor", Seconds(job.runningFor).count()},
                   {"runs", job.stats.runs},
                   {"failures", job.stats.failures},
                   {"skipped", job.stats.skipped}});
    if (job.nextRun) all.back()["nextRunIn"] = Seconds(*job.nextRun - now).count();
  }
  return all;
}

}  // namespace weft::detail
