// Dumps and stall reports in words.

#include <algorithm>
#include <map>
#include <span>
#include <sstream>
#include <weft/clock.hpp>
#include <weft/duration.hpp>
#include <weft/stall.hpp>
#include <weft/thread_dump.hpp>

#include "sched/src/fiber/wait_note.hpp"
#include "utf8.hpp"

namespace weft {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t maxThreadsShown = 5;
constexpr std::size_t maxJobsShown = 50;
constexpr std::size_t maxFunctionShown = 160;

class Report {
 public:
  Report() { text_.imbue(std::locale::classic()); }

  template <class Part>
  Report& operator<<(const Part& part) {
    text_ << part;
    return *this;
  }

  Report& operator<<(std::chrono::milliseconds length) {
    return length < 10s ? *this << length.count() << " ms" : *this << length / 1s << " s";
  }

  Report& operator<<(const ThreadInfo& thread) {
    identify(thread.id);
    if (!thread.name.empty()) (*this << ' ').quote(thread.name);
    if (!thread.executor.empty()) (*this << " of executor ").quote(thread.executor);
    return *this;
  }

  Report& operator<<(const JobInfo& job) {
    using std::chrono::floor;
    using std::chrono::milliseconds;
    quote(job.name.empty() ? "(unnamed)" : job.name);
    (*this << " of executor ").quote(job.executor);
    *this << " (" << job.schedule << "): " << toString(job.state);
    if (job.state == JobState::running || job.state == JobState::hung)
      *this << " for " << floor<milliseconds>(job.runningFor);
    if (job.lateBy > 0ns) {
      *this << ", next run late by " << floor<milliseconds>(job.lateBy);
    } else if (job.nextRun) {
      *this << ", next run in "
            << floor<milliseconds>(Duration(*job.nextRun - Clock::wallNow()).nanoseconds());
    }
    return *this << "; runs " << job.stats.runs << ", failures " << job.stats.failures
                 << ", skipped " << job.stats.skipped;
  }

  Report& operator<<(const std::vector<StackFrame>& stack) {
    for (const StackFrame& frame : stack) {
      *this << "    at "
            << (frame.function.empty() ? "?" : frame.function.substr(0, maxFunctionShown))
            << (frame.function.size() > maxFunctionShown ? "... (" : " (");
      if (frame.file.empty()) {
        *this << frame.module << '+' << std::hex << std::showbase << frame.address << std::dec
              << ")\n";
      } else {
        *this << frame.file << (frame.line != 0 ? ':' + std::to_string(frame.line) : "") << ")\n";
      }
    }
    return *this;
  }

  /// A line for each of those that have waited longest.
  void list(const std::vector<ThreadInfo>& threads) {
    std::vector<ThreadInfo> shown(std::min(threads.size(), maxThreadsShown));
    std::partial_sort_copy(threads.begin(), threads.end(), shown.begin(), shown.end(),
                           [](const ThreadInfo& a, const ThreadInfo& b) {
                             return std::pair(b.since, a.id) < std::pair(a.since, b.id);
                           });
    for (const ThreadInfo& thread : shown) {
      *this << "  " << thread;
      if (thread.carrier) {
        *this << " for " << thread.since << ", carrier " << *thread.carrier;
      } else if (thread.osThread == 0) {
        *this << ", not started";
      } else if (thread.object != 0) {
        *this << " for " << thread.since;
      }
      if (thread.preempted) *this << ", preempted";
      if (thread.object != 0)
        *this << ", on " << std::hex << std::showbase << thread.object << std::dec;
      if (thread.pastQuota) *this << ", past its quota";
      if (thread.blocker != 0) (*this << ", blocked by ").identify(thread.blocker);
      *this << '\n';
    }
    if (threads.size() > shown.size())
      *this << "  and " << threads.size() - shown.size() << " more\n";
  }

  std::string finish() && { return std::move(text_).str(); }

 private:
  void identify(std::uint64_t id) {
    if (id > detail::idOfOsThread(0)) {
      *this << "OS thread " << id - detail::idOfOsThread(0);
    } else {
      *this << '#' << id;
    }
  }

  // A name must not be able to forge a line, to command a terminal, or to make the text not UTF-8.
  void quote(std::string_view name) {
    constexpr std::string_view digits = "0123456789abcdef";
    text_ << '"';
    while (!name.empty()) {
      const std::size_t length = detail::firstCharacterLength(name);
      const std::string_view character = name.substr(0, std::max<std::size_t>(length, 1));
      const auto last = static_cast<unsigned char>(character.back());
      const bool upperControl = character.starts_with('\xC2') && last < 0xA0;
      if (length == 0 || last < ' ' || last == 0x7F || upperControl) {
        text_ << "\\x" << digits[last / 16] << digits[last % 16];
      } else {
        text_ << (last == '"' || last == '\\' ? "\\" : "") << character;
      }
      name.remove_prefix(character.size());
    }
    text_ << '"';
  }

  std::ostringstream text_;
};

void describeJobs(std::span<const JobInfo> jobs, Report& report) {
  if (jobs.empty()) return;
  report << "\nJobs:\n";
  for (const JobInfo& job : jobs.first(std::min(jobs.size(), maxJobsShown)))
    report << "  " << job << '\n';
  if (jobs.size() > maxJobsShown) report << "  and " << jobs.size() - maxJobsShown << " more\n";
}

void describeDeadlocks(const ThreadSnapshot& snapshot, Report& report) {
  std::map<std::uint64_t, std::pair<const ThreadInfo*, std::string_view>> members;
  for (const auto& cycle : snapshot.deadlocks) {
    for (const std::uint64_t id : cycle) members[id];
  }
  for (const auto* groups : {&snapshot.groups, &snapshot.ordinaryThreads}) {
    for (const StackGroup& group : *groups) {
      for (const ThreadInfo& thread : group.threads) {
        if (members.contains(thread.id)) members[thread.id] = {&thread, group.waitsFor};
      }
    }
  }
  const std::size_t shown = std::min(snapshot.deadlocks.size(), maxThreadsShown);
  for (const auto& cycle : std::span(snapshot.deadlocks).first(shown)) {
    report << "\nDeadlock:\n";
    for (std::size_t i = 0; i < cycle.size(); ++i) {
      const auto [thread, waitsFor] = members[cycle[i]];
      report << "  " << *thread << " waits for " << waitsFor << ", blocked by "
             << *members[cycle[(i + 1) % cycle.size()]].first << '\n';
    }
  }
  if (snapshot.deadlocks.size() > shown) {
    report << "\nand " << snapshot.deadlocks.size() - shown << " more deadlocks\n";
  }
}

void describeGroup(const StackGroup& group, Report& report) {
  const bool ordinary = !group.threads.empty() && group.threads.front().osThread != 0;
  report << '\n' << group.threads.size() << (ordinary ? " ordinary " : " ");
  report << (ordinary && group.waitsFor.empty() ? "that others wait for"
                                                : toString(group.activity));
  if (!group.waitsFor.empty())
    report << (group.activity == Activity::waiting ? " for " : ", blocked on ") << group.waitsFor;
  if (!group.systemCall.empty()) report << ", in system call " << group.systemCall;
  report << ":\n";
  report.list(group.threads);
  report << group.stack;
}

}  // namespace

const char* toString(Activity activity) noexcept {
  return activity == Activity::running    ? "running"
         : activity == Activity::runnable ? "runnable"
                                          : "waiting";
}

std::string toString(const ThreadSnapshot& snapshot) {
  std::map<Activity, std::size_t> counts;
  for (const StackGroup& group : snapshot.groups) counts[group.activity] += group.threads.size();
  Report report;
  report << "Virtual threads: " << counts[Activity::running] << " running, "
         << counts[Activity::runnable] << " runnable, " << counts[Activity::waiting]
         << " waiting\n";
  if (snapshot.queuesCutShort) report << "More are queued to start than were read.\n";
  if (!snapshot.whyNoStacks.empty()) report << "No stacks: " << snapshot.whyNoStacks << '\n';
  describeDeadlocks(snapshot, report);
  describeJobs(snapshot.jobs, report);

  for (const StackGroup& group : snapshot.ordinaryThreads) describeGroup(group, report);
  for (const StackGroup& group : snapshot.groups) describeGroup(group, report);
  return std::move(report).finish();
}

std::string toString(const Stall& stall) {
  Report report;
  report << "virtual thread " << stall.thread << " has held carrier "
         << stall.thread.carrier.value_or(0) << " for " << stall.thread.since;
  if (!stall.systemCall.empty()) report << ", in system call " << stall.systemCall;
  report << '\n' << stall.stack;
  report << stall.behind.size() << " waiting behind it:\n";
  report.list(stall.behind);
  if (stall.unreported != 0) report << "Stalls since the last report: " << stall.unreported << '\n';
  return std::move(report).finish();
}

}  // namespace weft
