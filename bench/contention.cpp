// Counts what carriers share for each operation, at 2, 16 and 64 carriers. It measures no time, so
// it says something about many cores on a machine that has few.

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <weft/weft.hpp>

#include "on_threads.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace {

using namespace std::chrono_literals;
using namespace weft::detail;
using bench::onThreads;

constexpr int operations = 100'000;

void startParkingThreads() {
  onThreads(
      100, [](int) { onThreads(operations / 100, [](int) { weft::this_thread::sleepFor(1ms); }); });
}

void wakeSleepers() {
  onThreads(1000, [](int) {
    for (int i = 0; i < operations / 1000; ++i) weft::this_thread::sleepFor(2ms);
  });
}

void count(const char* name, std::size_t carriers, void (*work)()) {
  weft::configure({.carriers = carriers});
  weft::async(work).get();
  Scheduler& scheduler = Scheduler::instance();
  double searches = 0;
  double probes = 0;
  for (std::size_t i = 0; i < scheduler.coresMade(); ++i) {
    searches += static_cast<double>(scheduler.core(i).counters().searches.read());
    probes += static_cast<double>(scheduler.core(i).counters().victimsProbed.read());
  }
  std::uint64_t busiestShard = 0;
  for (const StackShard& shard : scheduler.stacks().shards())
    busiestShard = std::max(busiestShard, shard.visits());
  const auto each = [](auto total) { return 1000.0 * static_cast<double>(total) / operations; };
  std::printf("| %s | %zu | %.1f | %.1f | %.2f | %.1f |\n", name, carriers, each(searches),
              probes / searches, each(scheduler.idle().callsMade()), each(busiestShard));
}

}  // namespace

int main() {
  std::puts(
      "| For 1,000 of these | Carriers | Searches | Queues probed in each | Calls for help | Uses "
      "of the busiest stack lock |\n|---|--:|--:|--:|--:|--:|");
  for (const auto& [name, work] :
       {std::pair{"Threads that start, park and end", &startParkingThreads},
        {"Wake-ups from a sleep", &wakeSleepers}}) {
    for (const std::size_t carriers : {2, 16, 64}) {
      std::fflush(stdout);
      if (fork() == 0) return count(name, carriers, work), 0;
      if (int status = 0; wait(&status) < 0 || status != 0) return 1;
    }
  }
}
