#include "overview.hpp"

#include <map>
#include <weft/runtime_stats.hpp>
#include <weft/thread_dump.hpp>

#include "job_json.hpp"
#include "json.hpp"
#include "sched/src/process/proc.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t maxKindsOfThread = 500;
constexpr std::size_t maxJobsListed = 500;

double secondsOf(std::chrono::duration<double> time) { return time.count(); }

Json osThreads() {
  Json threads = Json::array();
  for (const pid_t id : proc::threads()) {
    const std::optional<proc::ThreadStatus> status = proc::statusOf(id);
    if (!status) continue;  // It has ended.
    threads.push_back({{"id", id},
                       {"name", status->name()},
                       {"state", std::string(1, status->state)},
                       {"cpu", secondsOf(status->cpuTime)}});
  }
  return threads;
}

// The threads of one executor, and others that differ only in a number at the end, are one kind.
std::string kindOf(const ThreadInfo& thread) {
  const std::string stem = thread.name.substr(0, thread.name.find_last_not_of("0123456789") + 1);
  return stem.size() == thread.name.size() ? stem : stem + '*';
}

Json kindsOfThread(const ThreadSnapshot& snapshot) {
  struct Kind {
    std::size_t count = 0;
    std::chrono::milliseconds longest{};
  };
  using Key = std::tuple<std::string, Activity, std::string_view>;
  std::map<Key, Kind> kinds;
  for (const StackGroup& group : snapshot.groups) {
    for (const ThreadInfo& thread : group.threads) {
      Kind& kind = kinds[{kindOf(thread), group.activity, group.waitsFor}];
      kind = {kind.count + 1, std::max(kind.longest, thread.since)};
    }
  }
  std::vector<std::pair<Key, Kind>> largest(std::min(kinds.size(), maxKindsOfThread));
  std::partial_sort_copy(
      kinds.begin(), kinds.end(), largest.begin(), largest.end(), [](const auto& a, const auto& b) {
        return std::tie(b.second.count, a.first) < std::tie(a.second.count, b.first);
      });
  Json json = Json::array();
  for (const auto& [key, kind] : largest) {
    const auto& [name, activity, waitsFor] = key;
    json.push_back({{"name", name},
                    {"state", toString(activity)},
                    {"waitsFor", waitsFor},
                    {"count", kind.count},
                    {"longest", secondsOf(kind.longest)}});
  }
  return json;
}

Json carriers(const RuntimeStats& stats, const ThreadSnapshot& snapshot) {
  Json json = Json::array();
  for (const CarrierLoad& load : stats.carrierLoads) {
    json.push_back({{"cpu", secondsOf(load.cpu)},
                    {"queued", load.queued},
                    {"heldFor", secondsOf(load.heldFor)},
                    {"running", nullptr}});
  }
  for (const StackGroup& group : snapshot.groups) {
    if (group.activity != Activity::running) break;
    for (const ThreadInfo& thread : group.threads) {
      if (thread.carrier && *thread.carrier < json.size())
        json[*thread.carrier]["running"] = thread.name;
    }
  }
  return json;
}

}  // namespace

std::string stacksOfRow(std::string_view row, Frames frames) {
  const std::string wanted = jsonText(Json::parse(row));
  ThreadSnapshot all = snapshotThreads(Stacks::all, frames);
  ThreadSnapshot chosen;
  chosen.whyNoStacks = all.whyNoStacks;
  for (StackGroup& group : all.groups) {
    std::erase_if(group.threads, [&](const ThreadInfo& thread) {
      return jsonText(Json::array({kindOf(thread), toString(group.activity), group.waitsFor})) !=
             wanted;
    });
    if (!group.threads.empty()) chosen.groups.push_back(std::move(group));
  }
  return toString(chosen);
}

std::string overviewJson() {
  const RuntimeStats stats = runtimeStats();
  Json json{{"process", getpid()},
            {"time", secondsOf(std::chrono::steady_clock::now().time_since_epoch())},
            {"io", stats.ioMode == IoMode::uring ? "io_uring" : "epoll"},
            {"running", stats.threadsRunning},
            {"runnable", stats.threadsRunnable},
            {"waiting", stats.threadsWaiting},
            {"started", stats.threadsStarted},
            {"stackBytes", stats.stackBytesResident},
            {"stalls", stats.stalls},
            {"osThreads", osThreads()},
            {"executors", Json::array()}};
  for (const ExecutorLoad& sum : stats.executors) {
    json["executors"].push_back({{"name", sum.name},
                                 {"running", sum.tasks.running},
                                 {"queued", sum.tasks.queued},
                                 {"rejected", sum.tasks.rejected},
                                 {"cpu", secondsOf(sum.cpu)}});
  }
  const ThreadSnapshot snapshot = snapshotThreads(Stacks::none);
  json["deadlocks"] = snapshot.deadlocks.size();
  json["carriers"] = carriers(stats, snapshot);
  json["threads"] = kindsOfThread(snapshot);
  json["jobs"] =
      jobsJson(std::span(snapshot.jobs).first(std::min(snapshot.jobs.size(), maxJobsListed)));
  return jsonText(json);
}

}  // namespace weft::detail
