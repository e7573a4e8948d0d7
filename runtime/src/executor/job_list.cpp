// What periodic tasks tell of themselves, and the list of them all.

#include <algorithm>

#include "name_registry.hpp"
#include "periodic_schedule.hpp"

namespace weft {
namespace detail {
namespace {

using JobRegistry = NameRegistry<PeriodicSchedule, PeriodicStats>;

// What a busy machine and a cancelled run's unwinding may take before a job counts as in trouble.
constexpr std::chrono::seconds jobGrace{1};

// A job is listed under its executor's name, this separator, and its own name.
constexpr char jobKeySeparator = '\0';

}  // namespace

void PeriodicSchedule::enlist() {
  listedAs_ =
      std::make_shared<const std::string>(executor_->name() + jobKeySeparator + options_.name);
  JobRegistry::instance().add(*this, listedAs_);
}

void PeriodicSchedule::delist() noexcept {
  const PeriodicStats own = stats();
  JobRegistry::instance().remove(*this, *listedAs_, [&](PeriodicStats& totals) {
    totals.runs += own.runs;
    totals.failures += own.failures;
    totals.skipped += own.skipped;
  });
}

PeriodicSchedule::AllJobs PeriodicSchedule::collectJobs(const ExecutorCore* executor) {
  struct Entry {
    CompletionRef job;  // Without one, it is for the ended jobs of a name.
    SharedName key;
    PeriodicStats ended;
  };
  const auto entries = JobRegistry::instance().collect<Entry>(
      executor ? executor->name() + jobKeySeparator : "",
      [executor](const JobRegistry::Group& group, std::vector<Entry>& found) {
        if (!executor) found.push_back({{}, group.name, group.departed});
        for (PeriodicSchedule* job = group.living.front(); job; job = job->listNext) {
          if (!executor || job->executor_.get() == executor)
            found.push_back({job->share(), {}, {}});
        }
      });
  AllJobs jobs;
  for (const Entry& entry : entries) {
    if (entry.job) {
      jobs.living.push_back(static_cast<PeriodicSchedule&>(*entry.job).describe());
      continue;
    }
    const std::size_t separator = entry.key->find(jobKeySeparator);
    JobInfo& ended = jobs.ended.emplace_back();
    ended.executor = entry.key->substr(0, separator);
    ended.name = entry.key->substr(separator + 1);
    ended.stats = entry.ended;
  }
  return jobs;
}

std::vector<JobInfo> PeriodicSchedule::jobsOf(const ExecutorCore* executor) {
  return collectJobs(executor).living;
}

PeriodicSchedule::AllJobs PeriodicSchedule::allJobs() { return collectJobs(nullptr); }

PeriodicStats PeriodicSchedule::stats() noexcept {
  const LockGuard held(lock_);
  return stats_;
}

bool PeriodicSchedule::knowsNextBeat() const noexcept {
  return makesMoreRuns() && !(runningSince_ && timetable_.rhythm() == Rhythm::fixedDelay);
}

std::optional<WallTime> PeriodicSchedule::nextWallStart() const noexcept {
  if (runRequestedAt_ && makesMoreRuns())
    return Clock::wallNow() - (Clock::now() - *runRequestedAt_);
  return knowsNextBeat() ? timetable_.wallStart() : std::nullopt;
}

std::optional<WallTime> PeriodicSchedule::nextRun() noexcept {
  const LockGuard held(lock_);
  return nextWallStart();
}

JobState PeriodicSchedule::stateOf(const JobInfo& job) const noexcept {
  if (!runningSince_) return job.lateBy > jobGrace ? JobState::starved : JobState::waiting;
  const std::chrono::nanoseconds pastGrace = job.runningFor - jobGrace;
  const bool hung = options_.runTimeout
                        ? pastGrace > options_.runTimeout->nanoseconds()
                        : pastGrace > timetable_.period() && timetable_.timeLeft() < -jobGrace;
  return hung ? JobState::hung : JobState::running;
}

JobInfo PeriodicSchedule::describe() {
  JobInfo job;
  UniqueLock held(lock_);
  const Clock::time_point now = Clock::now();
  job.nextRun = nextWallStart();
  job.runningFor = now - runningSince_.value_or(now);
  if (makesMoreRuns()) job.lateBy = now - runRequestedAt_.value_or(now);
  if (knowsNextBeat()) job.lateBy = std::max(job.lateBy, -timetable_.timeLeft());
  job.state = stateOf(job);
  job.stats = stats_;
  const Timetable timetable = timetable_;
  held.unlock();
  job.name = options_.name;
  job.executor = executor_->name();
  job.schedule = timetable.inWords();
  return job;
}

}  // namespace detail

const char* toString(JobState state) noexcept {
  switch (state) {
    case JobState::waiting:
      return "waiting";
    case JobState::running:
      return "running";
    case JobState::starved:
      return "starved";
    case JobState::hung:
      return "hung";
  }
  return "unknown";
}

}  // namespace weft
