#include "overview.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <weft/runtime_stats.hpp>
#include <weft/thread_dump.hpp>

#include "job_json.hpp"
#include "json.hpp"
#include "sched/src/fiber/wait_note.hpp"
#include "sched/src/process/proc.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t maxKindsOfThread = 500;
constexpr std::size_t maxJobsListed = 500;

double secondsOf(std::chrono::duration<double> time) { return time.count(); }

using Ids = std::set<std::uint64_t>;

Ids deadlockedIn(const ThreadSnapshot& snapshot) {
  Ids ids;
  for (const auto& cycle : snapshot.deadlocks) ids.insert(cycle.begin(), cycle.end());
  return ids;
}

Json osThreads(const Ids& deadlocked) {
  Json threads = Json::array();
  for (const pid_t id : proc::threads()) {
    const std::optional<proc::ThreadStatus> status = proc::statusOf(id);
    if (!status) continue;  // It has ended.
    threads.push_back({{"id", id},
                       {"name", status->name()},
                       {"state", std::string(1, status->state)},
                       {"cpu", secondsOf(status->cpuTime)},
                       {"deadlocked", deadlocked.contains(idOfOsThread(id))}});
  }
  return threads;
}

// Threads share a row if they do the same and their names differ only in a number at the end, as
// those of one executor do. Those in a deadlock are set apart from those that merely wait for them.
struct Kind {
  Kind() = default;
  Kind(const StackGroup& group, const ThreadInfo& thread, const Ids& deadlockedIds)
      : name(thread.name.substr(0, thread.name.find_last_not_of("0123456789") + 1)),
        activity(group.activity),
        waitsFor(group.waitsFor),
        deadlocked(deadlockedIds.contains(thread.id)) {
    if (name.size() != thread.name.size()) name += '*';
  }

  bool operator<(const Kind& other) const {
    return std::tie(name, activity, waitsFor, deadlocked) <
           std::tie(other.name, other.activity, other.waitsFor, other.deadlocked);
  }

  // What a client sends to ask for the row's stacks.
  [[nodiscard]] std::string key() const {
    return jsonText(Json::array({name, toString(activity), waitsFor, deadlocked}));
  }

  std::string name;
  Activity activity = Activity::running;
  std::string_view waitsFor;
  bool deadlocked = false;
};

// Lists the deadlocked kinds and then the largest, and says how many did not fit.
void addKindsOfThread(const ThreadSnapshot& snapshot, const Ids& deadlocked, Json& overview) {
  struct Tally {
    std::size_t count = 0;
    std::chrono::milliseconds longest{};
  };
  std::map<Kind, Tally> kinds;
  for (const StackGroup& group : snapshot.groups) {
    for (const ThreadInfo& thread : group.threads) {
      Tally& tally = kinds[Kind(group, thread, deadlocked)];
      tally = {tally.count + 1, std::max(tally.longest, thread.since)};
    }
  }
  std::vector<std::pair<Kind, Tally>> listed(std::min(kinds.size(), maxKindsOfThread));
  std::partial_sort_copy(kinds.begin(), kinds.end(), listed.begin(), listed.end(),
                         [](const auto& a, const auto& b) {
                           return std::tie(b.first.deadlocked, b.second.count, a.first) <
                                  std::tie(a.first.deadlocked, a.second.count, b.first);
                         });
  overview["threadsLeftOut"] = kinds.size() - listed.size();
  overview["threads"] = Json::array();
  for (const auto& [kind, tally] : listed) {
    overview["threads"].push_back({{"key", kind.key()},
                                   {"name", kind.name},
                                   {"state", toString(kind.activity)},
                                   {"waitsFor", kind.waitsFor},
                                   {"deadlocked", kind.deadlocked},
                                   {"count", tally.count},
                                   {"longest", secondsOf(tally.longest)}});
  }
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

std::string stacksOfRow(std::string_view key, Frames frames) {
  ThreadSnapshot snapshot = snapshotThreads(Stacks::all, frames);
  const Ids deadlocked = deadlockedIn(snapshot);
  Ids shown;
  for (const StackGroup& group : snapshot.groups) {
    for (const ThreadInfo& thread : group.threads) {
      if (Kind(group, thread, deadlocked).key() == key) shown.insert(thread.id);
    }
  }
  std::erase_if(snapshot.deadlocks, [&](const auto& cycle) {
    return std::ranges::none_of(cycle, [&](std::uint64_t id) { return shown.contains(id); });
  });
  shown.merge(deadlockedIn(snapshot));
  for (auto* groups : {&snapshot.groups, &snapshot.ordinaryThreads}) {
    for (StackGroup& group : *groups) {
      std::erase_if(group.threads,
                    [&](const ThreadInfo& each) { return !shown.contains(each.id); });
    }
    std::erase_if(*groups, [](const StackGroup& group) { return group.threads.empty(); });
  }
  snapshot.jobs.clear();
  return toString(snapshot);
}

std::string overviewJson() {
  const ThreadSnapshot snapshot = snapshotThreads(Stacks::none);
  const Ids deadlocked = deadlockedIn(snapshot);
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

            {"osThreads", osThreads(deadlocked)},
            {"executors", Json::array()}};
  for (const ExecutorLoad& sum : stats.executors) {
    json["executors"].push_back({{"name", sum.name},
                                 {"running", sum.tasks.running},
                                 {"queued", sum.tasks.queued},
                                 {"rejected", sum.tasks.rejected},
                                 {"cpu", secondsOf(sum.cpu)}});
  }

  json["deadlocks"] = snapshot.deadlocks.size();
  json["carriers"] = carriers(stats, snapshot);
  addKindsOfThread(snapshot, deadlocked, json);
  json["jobs"] =
      jobsJson(std::span(snapshot.jobs).first(std::min(snapshot.jobs.size(), maxJobsListed)));
  json["jobsLeftOut"] = snapshot.jobs.size() - json["jobs"].size();
  return jsonText(json);
}

}  // namespace weft::detail
