// With no arguments, lists the workloads. With NAME INTERFACE SECONDS, runs one for about that long
// and prints the nanoseconds for each operation. It writes in the working directory.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <latch>
#include <vector>

#include "workload.hpp"

namespace everyday {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

struct Row {
  std::string name;
  std::string interface;
  Workload workload;
  std::optional<double> goal;
};

std::vector<Row> rows;

// Ever longer runs warm the workload up and tell how many rounds fill the time.
double nanosecondsEach(const Workload& workload, Seconds wanted) {
  constexpr double maxGrowth = 8;
  for (long rounds = 1;;) {
    const Timing timing = workload(rounds);
    const double shortfall = wanted / timing.elapsed;
    if (shortfall < 1.5 && rounds > 1) {
      return static_cast<double>(timing.elapsed.count()) / static_cast<double>(timing.operations);
    }
    rounds =
        1 + static_cast<long>(static_cast<double>(rounds) * std::clamp(shortfall, 1.0, maxGrowth));
  }
}

void orFail(const auto& body) {
  try {
    body();
  } catch (const std::exception& error) {
    check(false, error.what());
  }
}

}  // namespace

void add(const std::string& name, const std::string& interface, Workload workload,
         std::optional<double> goal) {
  rows.push_back({name, interface, std::move(workload), goal});
}

void check(bool right, const char* what) {
  if (right) return;
  std::fprintf(stderr, "everyday: failed: %s\n", what);
  std::_Exit(1);
}

std::chrono::nanoseconds timeThreads(int threads, const std::function<void(int)>& body) {
  std::latch started(threads);
  std::latch gate(1);
  std::vector<Clock::time_point> ends(threads);
  std::vector<std::function<void()>> joins(threads);
  for (int thread = 0; thread < threads; ++thread) {
    joins[thread] = startThread([&, thread] {
      started.count_down();
      gate.wait();
      orFail([&] { body(thread); });
      ends[thread] = Clock::now();
    });
  }
  started.wait();
  const auto begin = Clock::now();
  gate.count_down();
  for (const auto& join : joins) join();
  return std::ranges::max(ends) - begin;
}

}  // namespace everyday

int main(int argc, char** argv) {
  using namespace everyday;
  for (const auto addArea : {addFiles, addSockets, addTls, addLocks, addQueues, addTasks})
    addArea();
  if (argc == 1) {
    for (const Row& row : rows) {
      std::printf("%s %s", row.name.c_str(), row.interface.c_str());
      if (row.goal) std::printf(" %.1f", *row.goal);
      std::puts("");
    }
    return 0;
  }
  check(argc == 4, "give NAME INTERFACE SECONDS, or nothing for a list");
  const auto row = std::ranges::find_if(
      rows, [&](const Row& each) { return each.name == argv[1] && each.interface == argv[2]; });
  check(row != rows.end(), "no workload has that name and interface");
  const Seconds wanted(std::strtod(argv[3], nullptr));
  check(wanted.count() > 0, "SECONDS must be a number above zero");
  startThread(
      [&] { orFail([&] { std::printf("%f\n", nanosecondsEach(row->workload, wanted)); }); })();
}
