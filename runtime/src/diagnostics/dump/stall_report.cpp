// The delay scheduler's thread notices a stall. It must stay punctual, so another makes the report.

#include "stall_report.hpp"

#include <weft/detail/error_report.hpp>
#include <weft/stall.hpp>

#include "sched/src/base/fatal.hpp"
#include "sched/src/glibc/loader_lock.hpp"
#include "sched/src/process/lifecycle.hpp"
#include "sched/src/scheduler/scheduler.hpp"
#include "snapshot_builder.hpp"

namespace weft {
namespace {

using namespace std::chrono_literals;
using namespace detail;

constexpr auto minTimeBetweenReports = 10s;

struct StallReports {
  AdaptiveLock lock;
  std::shared_ptr<const StallHandler> handler WEFT_GUARDED_BY(lock);
  std::uint64_t count WEFT_GUARDED_BY(lock) = 0;
  std::uint64_t countAtLastReport WEFT_GUARDED_BY(lock) = 0;
  RealTime notBefore WEFT_GUARDED_BY(lock);
  bool inProgress WEFT_GUARDED_BY(lock) = false;
};

// Never destroyed: a report may be under way at exit.
StallReports& stallReports() {
  static auto* const reports = new StallReports;
  return *reports;
}

// Returns nothing if the stall was over before the thread could be seen.
std::optional<Stall> investigate(std::size_t carrier) {
  std::optional<Stall> stall;
  std::vector<ThreadInfo> behind;
  for (StackGroup& group :
       takeSnapshot(Stacks::ofRunning, Frames::ofProgram, &Scheduler::instance().core(carrier))
           .groups) {
    for (ThreadInfo& thread : group.threads) {
      if (group.activity == Activity::waiting || thread.carrier.value_or(carrier) != carrier)
        continue;
      if (group.activity == Activity::runnable) {
        behind.push_back(std::move(thread));
      } else if (thread.since >= Monitor::stallLength) {
        stall = Stall{std::move(thread), group.systemCall, group.stack, {}};
      }
    }
  }
  if (!stall || (stall->stack.empty() && behind.empty())) return std::nullopt;
  stall->behind = std::move(behind);
  return stall;
}

void reportStall(std::size_t carrier, std::uint64_t number) {
  std::optional<Stall> stall = investigate(carrier);
  if (!stall) return;
  StallReports& reports = stallReports();
  UniqueLock held(reports.lock);
  reports.notBefore = RealClock::now() + minTimeBetweenReports;
  stall->unreported =
      number - std::min(number, std::exchange(reports.countAtLastReport, number) + 1);
  const auto handler = reports.handler;
  held.unlock();
  if (lifecycle::exiting()) return;
  if (handler) {
    (*handler)(*stall);
  } else {
    writeToStderr("weft: " + toString(*stall));
  }
}

void runReporter(std::size_t carrier, std::uint64_t number) noexcept {
  try {
    reportStall(carrier, number);
  } catch (...) {
    reportError("weft-stall", std::current_exception());
  }
  StallReports& reports = stallReports();
  const LockGuard held(reports.lock);
  reports.inProgress = false;
}

}  // namespace

void detail::countStall() noexcept {
  StallReports& reports = stallReports();
  const LockGuard held(reports.lock);
  ++reports.count;
}

bool detail::offerStallForReport(std::size_t carrier) noexcept {
  StallReports& reports = stallReports();
  UniqueLock held(reports.lock);
  if (reports.inProgress || RealClock::now() < reports.notBefore) return false;
  const LoaderLock loader(LoaderLock::Of::threads);
  if (loader.busy()) return false;
  reports.inProgress = true;
  const std::uint64_t number = reports.count;
  held.unlock();
  try {
    startDetachedOsThread("weft-stall", [carrier, number] { runReporter(carrier, number); });
  } catch (const std::exception& error) {
    writeDiagnostic({"a carrier is stalled, and no more can be said: ", error.what()});
    held.lock();
    reports.inProgress = false;
    reports.notBefore = RealClock::now() + minTimeBetweenReports;
  }
  return true;
}

std::uint64_t detail::stallCount() noexcept {
  StallReports& reports = stallReports();
  const LockGuard held(reports.lock);
  return reports.count;
}

void setStallHandler(StallHandler handler) {
  auto next = handler ? std::make_shared<const StallHandler>(std::move(handler)) : nullptr;
  StallReports& reports = stallReports();
  const LockGuard held(reports.lock);
  reports.handler.swap(next);
  reports.notBefore = {};
  reports.countAtLastReport = reports.count;
}

}  // namespace weft
