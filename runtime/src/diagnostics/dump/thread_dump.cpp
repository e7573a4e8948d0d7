#include <algorithm>
#include <map>
#include <weft/detail/error_report.hpp>
#include <weft/signal_set.hpp>
#include <weft/thread_dump.hpp>

#include "runtime/src/executor/periodic_schedule.hpp"
#include "sched/src/base/fatal.hpp"
#include "sched/src/scheduler/scheduler.hpp"
#include "snapshot_builder.hpp"

namespace weft {

using namespace detail;

namespace {

ThreadSnapshot snapshotWithJobs(Stacks stacks, Frames frames) {
  ThreadSnapshot snapshot = takeSnapshot(stacks, frames);
  std::multimap<decltype(JobInfo::state), JobInfo, std::greater<>> worstFirst;
  for (const JobInfo& job : PeriodicSchedule::jobsOf(nullptr)) worstFirst.emplace(job.state, job);
  for (auto& [state, job] : worstFirst) snapshot.jobs.push_back(std::move(job));
  return snapshot;
}

}  // namespace

ThreadSnapshot snapshotThreads(Stacks stacks, Frames frames) {
  ThreadSnapshot snapshot;
  runOnOrdinaryThread([&] { snapshot = snapshotWithJobs(stacks, frames); });
  return snapshot;
}

std::string threadDump() {
  std::string text;
  runOnOrdinaryThread([&] { text = toString(snapshotWithJobs(Stacks::all, Frames::ofProgram)); });
  return text;
}

void dumpOnSignal(int signal, std::function<std::string()> dump) {
  Scheduler::instance();
  const auto signals = std::make_shared<SignalSet>(std::initializer_list<int>{signal});
  startDetachedOsThread("weft-dump", [signals, dump = std::move(dump)] {
    for (std::error_code error; signals->wait(error) != 0;) {
      try {
        writeToStderr(dump());
      } catch (...) {
        reportError("weft-dump", std::current_exception());
      }
    }
  });
}

}  // namespace weft
