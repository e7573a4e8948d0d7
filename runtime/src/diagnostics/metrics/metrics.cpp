#include <algorithm>
#include <locale>
#include <map>
#include <set>
#include <sstream>
#include <weft/load.hpp>

#include "runtime/src/diagnostics/dump/utf8.hpp"
#include "runtime/src/executor/executor_core.hpp"
#include "runtime/src/executor/periodic_schedule.hpp"

namespace weft {
namespace {

double inSeconds(std::chrono::duration<double> time) { return time.count(); }

// One byte that is not UTF-8 would make Prometheus refuse the whole page.
std::string asLabelValue(std::string_view text) {
  std::string label;
  while (!text.empty()) {
    const std::size_t length = detail::firstCharacterLength(text);
    if (text[0] == '\\' || text[0] == '"' || text[0] == '\n') label += '\\';
    label += length == 0 ? "\uFFFD" : text[0] == '\n' ? "n" : text.substr(0, length);
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return label;
}

std::string label(std::string_view name, std::string_view value) {
  return '{' + std::string(name) + "=\"" + asLabelValue(value) + "\"}";
}

class Page {
 public:
  /// By their labels. Names that are the same once escaped must make one series.
  using Series = std::map<std::string, double>;

  Page() {
    text_.imbue(std::locale::classic());
    text_.precision(15);
  }

  void add(std::string_view name, std::string_view meaning, const Series& series) {
    if (!series.empty()) describe(name, meaning, name.ends_with("_total") ? "counter" : "gauge");
    for (const auto& [labels, value] : series) text_ << name << labels << ' ' << value << '\n';
  }

  void add(std::string_view name, std::string_view meaning,
           std::convertible_to<double> auto value) {
    add(name, meaning, Series{{"", static_cast<double>(value)}});
  }

  void add(std::string_view name, std::string_view meaning, const DelayHistogram& histogram) {
    describe(name, meaning, "histogram");
    std::uint64_t count = 0;
    for (std::size_t i = 0; i < histogram.counts.size(); ++i) {
      text_ << name << "_bucket{le=\"";
      i < DelayHistogram::bounds.size() ? text_ << inSeconds(DelayHistogram::bounds[i])
                                        : text_ << "+Inf";
      text_ << "\"} " << (count += histogram.counts[i]) << '\n';
    }
    text_ << name << "_sum " << inSeconds(histogram.sum) << '\n'
          << name << "_count " << count << '\n';
  }

  std::string finish() && { return std::move(text_).str(); }

 private:
  void describe(std::string_view name, std::string_view meaning, std::string_view type) {
    text_ << "# HELP " << name << ' ' << meaning << "\n# TYPE " << name << ' ' << type << '\n';
  }

  std::ostringstream text_;
};

template <class Load, class Figure, class Combine = std::plus<>>
Page::Series byName(const std::string& kind, const std::vector<Load>& loads, Figure figure,
                    Combine combine = {}) {
  Page::Series series;
  for (const Load& load : loads) {
    double& value = series[label(kind, load.name)];
    value = combine(value, static_cast<double>(figure(load)));
  }
  return series;
}

// Adds the series of the `present` tenants or executors. Each counts all that have had its label,
// also those that have gone, so that it never falls.
template <class Load>
void addTasks(Page& page, const std::string& kind, const std::vector<Load>& present,
              ExecutorLoad detail::NameLoad::*sum) {
  std::set<std::string> shown;
  for (const Load& load : present) shown.insert(asLabelValue(load.name));
  std::vector<ExecutorLoad> loads;
  for (detail::NameLoad& each : detail::ExecutorCore::loads()) {
    if (shown.contains(asLabelValue(each.all.name))) loads.push_back(std::move(each.*sum));
  }

  auto add = [&](const char* name, std::string_view meaning, auto ExecutorStats::*count) {
    page.add("weft_" + kind + "_tasks_" + name, meaning,
             byName(kind, loads, [count](const ExecutorLoad& load) { return load.tasks.*count; }));
  };
  add("running", "Its tasks that hold a place.", &ExecutorStats::running);
  add("queued", "Its tasks that wait for a place.", &ExecutorStats::queued);
  add("delayed", "Its tasks that wait for their time.", &ExecutorStats::delayed);
  add("completed_total", "Its tasks that gave a result.", &ExecutorStats::completed);
  add("failed_total", "Its tasks that threw.", &ExecutorStats::failed);
  add("cancelled_total", "Its tasks that a cancellation ended.", &ExecutorStats::cancelled);
  add("rejected_total", "Its tasks that were not accepted.", &ExecutorStats::rejected);
  add("over_quota_total", "Its tasks that outran a quota, however they ended.",
      &ExecutorStats::overQuota);
  page.add("weft_" + kind + "_cpu_seconds_total", "Its time on the carriers.",
           byName(kind, loads, [](const ExecutorLoad& load) { return inSeconds(load.cpu); }));
}

void addThreads(Page& page, const RuntimeStats& stats) {
  page.add("weft_threads", "Virtual threads.",
           Page::Series{{label("state", "running"), stats.threadsRunning},
                        {label("state", "runnable"), stats.threadsRunnable},
                        {label("state", "waiting"), stats.threadsWaiting}});
  page.add("weft_threads_started_total", "Virtual threads that have been started.",
           stats.threadsStarted);
  page.add("weft_threads_hibernating", "Those whose stacks are on the heap.",
           stats.threadsHibernating);
  page.add("weft_stack_trims_total", "Times that a long-parked thread's spare pages went back.",
           stats.stackTrims);
  page.add("weft_threads_past_quota", "Threads that a quota has cancelled, and that compute on.",
           stats.threadsPastQuota);
  page.add("weft_preemptions_total", "Times that a thread was switched out while it computed.",
           stats.preemptions);
  page.add("weft_spare_carriers", "Carriers that now stand in for blocked ones.",
           stats.spareCarriers);
  page.add("weft_spare_carriers_started_total",
           "OS threads that have been started as spare carriers.", stats.spareCarriersStarted);
  page.add("weft_steals_total", "Threads that a carrier took from another's queue.", stats.steals);
  page.add("weft_migrations_total", "Started threads that changed carrier.", stats.migrations);
  page.add("weft_refused_migrations_total", "Times that a pinned one woke for a stuck carrier.",
           stats.refusedMigrations);
  page.add("weft_stalls_total",
           "Times that a thread held its carrier for over 100 ms while others waited.",
           stats.stalls);
  page.add("weft_scheduling_delay_seconds", "From when a thread could run until it did.",
           stats.schedulingDelay);
  page.add("weft_timer_lateness_seconds", "From a deadline until it was acted on.",
           stats.timerLateness);
  page.add("weft_stack_reserved_bytes", "Address space for stacks.", stats.stackBytesReserved);
  page.add("weft_stack_resident_bytes", "Memory in stacks.", stats.stackBytesResident);
}

void addOsThreads(Page& page, const RuntimeStats& stats) {
  Page::Series cpu;
  Page::Series queued;
  Page::Series held;
  for (std::size_t i = 0; i < stats.carriers; ++i) {
    const std::string carrier = label("carrier", std::to_string(i));
    cpu[carrier] = inSeconds(stats.carrierLoads[i].cpu);
    queued[carrier] = static_cast<double>(stats.carrierLoads[i].queued);
    held[carrier] = inSeconds(stats.carrierLoads[i].heldFor);
  }
  page.add("weft_carrier_cpu_seconds_total", "The CPU time of its OS thread.", cpu);
  page.add("weft_carrier_threads_queued", "Threads that wait for it.", queued);
  page.add("weft_carrier_held_seconds", "How long one thread has been holding it.", held);
  page.add("weft_blocking_threads", "OS threads for calls that cannot park.",
           stats.blockingThreads);
  page.add("weft_blocking_calls_queued", "Calls that wait for one of those.",
           stats.blockingCallsQueued);

  const std::string mode = stats.ioMode == IoMode::uring ? "uring" : "epoll";
  const std::string guards = stats.guardScheme == GuardScheme::markers ? "markers" : "mprotect";
  page.add("weft_info", "The I/O mode, why it is not io_uring, and the scheme of stack guards.",
           Page::Series{{"{io=\"" + mode + "\",why=\"" + asLabelValue(stats.whyEpoll) +
                             "\",guards=\"" + guards + "\"}",
                         1}});
  page.add("weft_unblocker_wakeups_total", "Socket waits ended in place of a stuck carrier.",
           stats.unblockerWakeups);
}

void addTenants(Page& page, const LoadSnapshot& load) {
  page.add("weft_tasks_running", "Tenants' tasks that hold a place.", load.running);
  page.add("weft_tasks_queued", "Tenants' tasks that wait for a place.", load.queued);
  page.add("weft_oldest_wait_seconds", "How long the oldest of those has waited.",
           inSeconds(load.oldestWait));
  page.add("weft_pressure", "How near the process is to refusing work, which it does from 1 on.",
           load.pressure);
  page.add("weft_overloaded", "1 while the process should be sent no more work.", load.overloaded);

  page.add("weft_tenant_weight", "Its share of the carriers.",
           byName("tenant", load.tenants, [](const TenantLoad& tenant) { return tenant.weight; }));
  page.add("weft_tenant_oldest_wait_seconds", "How long the oldest of its queued tasks has waited.",
           byName(
               "tenant", load.tenants,
               [](const TenantLoad& tenant) { return inSeconds(tenant.oldestWait); },
               [](double a, double b) { return std::max(a, b); }));
  addTasks(page, "tenant", load.tenants, &detail::NameLoad::tenants);
}

// Jobs that have one executor name and one name make one series. The label is not called `job`,
// since Prometheus puts its own of that name on every series.
void addJobs(Page& page) {
  const auto jobs = detail::PeriodicSchedule::allJobs();
  auto labelsOf = [](const JobInfo& job) {
    return "{executor=\"" + asLabelValue(job.executor) + "\",name=\"" + asLabelValue(job.name) +
           "\"}";
  };
  auto addCounter = [&](const char* name, std::string_view meaning,
                        std::uint64_t PeriodicStats::*count) {
    Page::Series series;
    for (const JobInfo& job : jobs.living)
      series[labelsOf(job)] += static_cast<double>(job.stats.*count);
    for (const JobInfo& job : jobs.ended) {
      const auto shown = series.find(labelsOf(job));
      if (shown != series.end()) shown->second += static_cast<double>(job.stats.*count);
    }
    page.add(name, meaning, series);
  };
  addCounter("weft_job_runs_total", "Its runs that have ended.", &PeriodicStats::runs);
  addCounter("weft_job_failures_total", "Those that threw or overran.", &PeriodicStats::failures);
  addCounter("weft_job_skipped_total", "Its times that got no run.", &PeriodicStats::skipped);

  Page::Series running;
  Page::Series late;
  Page::Series starved;
  Page::Series hung;
  Page::Series next;
  for (const JobInfo& job : jobs.living) {
    const std::string labels = labelsOf(job);
    running[labels] = std::max(running[labels], inSeconds(job.runningFor));
    late[labels] = std::max(late[labels], inSeconds(job.lateBy));
    starved[labels] += job.state == JobState::starved ? 1 : 0;
    hung[labels] += job.state == JobState::hung ? 1 : 0;
    if (!job.nextRun) continue;
    const double due = inSeconds(job.nextRun->time_since_epoch());
    double& soonest = next.try_emplace(labels, due).first->second;
    soonest = std::min(soonest, due);
  }
  page.add("weft_job_running_seconds", "How long its present run has lasted.", running);
  page.add("weft_job_late_seconds", "How long its next run has been due.", late);
  page.add("weft_job_starved", "Above 0 while a run is over a second late to start.", starved);
  page.add("weft_job_hung", "Above 0 while a run outlasts its time limit, or else its period.",
           hung);
  page.add("weft_job_next_run_timestamp_seconds", "When its next run is due.", next);
}

}  // namespace

std::string metricsText() {
  const RuntimeStats stats = runtimeStats();
  Page page;
  addThreads(page, stats);
  addOsThreads(page, stats);
  addTasks(page, "executor", stats.executors, &detail::NameLoad::all);
  addTenants(page, loadSnapshot());
  addJobs(page);
  return std::move(page).finish();
}

}  // namespace weft
