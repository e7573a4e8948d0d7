// Dumps and traces as JSON.

#include <unistd.h>

#include <weft/inspect.hpp>

#include "job_json.hpp"
#include "json.hpp"
#include "runtime/src/diagnostics/dump/snapshot_builder.hpp"

namespace weft {
namespace {

using namespace detail;

std::string threadJson(const ThreadInfo& thread) {
  Json json{{"id", thread.id}, {"name", thread.name}, {"sinceMs", thread.since.count()}};
  if (!thread.executor.empty()) json["executor"] = thread.executor;
  if (thread.pastQuota) json["pastQuota"] = true;
  if (thread.preempted) json["preempted"] = true;
  if (thread.osThread != 0) json["osThread"] = thread.osThread;
  if (thread.carrier) json["carrier"] = *thread.carrier;
  if (thread.object != 0) json["object"] = thread.object;
  if (thread.blocker != 0) json["blocker"] = thread.blocker;
  return jsonText(json);
}

std::string groupJson(const StackGroup& group) {
  Json json{{"state", toString(group.activity)}, {"stack", Json::array()}};
  if (!group.waitsFor.empty()) json["waitsFor"] = group.waitsFor;
  if (!group.systemCall.empty()) json["systemCall"] = group.systemCall;
  for (const StackFrame& frame : group.stack) {
    json["stack"].push_back({{"function", frame.function},
                             {"file", frame.file},
                             {"line", frame.line},
                             {"module", frame.module},
                             {"address", frame.address}});
  }
  return jsonWithArray(std::move(json), "threads", group.threads, threadJson);
}

std::string endOf(const TraceEvent& run) {
  switch (run.end) {
    case TraceEvent::End::parked:
      return "parked for " + std::string(run.waitsFor);
    case TraceEvent::End::yielded:
      return "yielded";
    case TraceEvent::End::preempted:
      return "preempted";
    case TraceEvent::End::ended:
      return "ended";
    case TraceEvent::End::interrupted:
      return "interrupted";
    case TraceEvent::End::notYet:
      break;
  }
  return "still running";
}

double inMicroseconds(std::chrono::duration<double, std::micro> time) { return time.count(); }

}  // namespace

std::string threadDumpJson() { return toJson(snapshotThreads()); }

std::string toJson(const ThreadSnapshot& snapshot) {
  std::string text;
  runOnOrdinaryThread([&] {
    Json json{{"deadlocks", snapshot.deadlocks}, {"queuesCutShort", snapshot.queuesCutShort}};
    for (const StackGroup& group : snapshot.ordinaryThreads)
      json["ordinaryThreads"].push_back(Json::parse(groupJson(group)));
    json["jobs"] = jobsJson(snapshot.jobs);
    if (!snapshot.whyNoStacks.empty()) json["whyNoStacks"] = snapshot.whyNoStacks;
    text = jsonWithArray(std::move(json), "groups", snapshot.groups, groupJson) + '\n';
  });
  return text;
}

// A track for each carrier, which is named before its first run interval.
std::string traceJson(const std::vector<TraceEvent>& runs) {
  std::string text;
  runOnOrdinaryThread([&] {
    const int process = getpid();
    std::optional<std::size_t> named;
    auto events = [&](const TraceEvent& run) {
      std::string naming;
      if (std::exchange(named, run.carrier) != run.carrier) {
        naming = jsonText({{"ph", "M"},
                           {"name", "thread_name"},
                           {"pid", process},
                           {"tid", run.carrier + 1},
                           {"args", {{"name", "weft-carrier-" + std::to_string(run.carrier)}}}}) +
                 ",\n";
      }
      return naming + jsonText({{"ph", "X"},
                                {"name", run.name.empty() ? "(unnamed)" : run.name},
                                {"pid", process},
                                {"tid", run.carrier + 1},
                                {"ts", inMicroseconds(run.begin.time_since_epoch())},
                                {"dur", inMicroseconds(run.length)},
                                {"args", {{"thread", run.thread}, {"then", endOf(run)}}}});
    };
    text = jsonWithArray({{"displayTimeUnit", "ns"}}, "traceEvents", runs, events) + '\n';
  });
  return text;
}

}  // namespace weft
