#include <poll.h>

#include <numeric>

#include "scenes.hpp"

namespace stress {
namespace {

using namespace std::chrono_literals;

void shutdownRace(Play play) {
  weft::ExecutorOptions options{
      .name = "stress", .maxRunning = 1 + play.below(4), .maxQueued = play.below(20)};
  if (play.below(2) == 0) options.weight = 1 + play.below(3);
  if (play.below(3) == 0) options.timeQuota = 10 * play.moment() + 1us;
  if (play.below(3) == 0) options.cpuQuota = play.moment() + 1us;
  auto pool = weft::newVirtualThreadPool(options);
  std::atomic<unsigned> submitted = 0;
  weft::Scope submitters;
  for (int i = 0; i < 2; ++i) {
    submitters.fork([&, own = play.fork()]() mutable {
      std::vector<weft::Future<void>> accepted;
      for (int n = 0; n < 20; ++n, ++submitted, own.dawdle()) {
        const weft::TaskOptions task{.key = own.below(4) == 0 ? "key" : ""};
        auto body = [inner = own.fork()]() mutable {
          weft::async([&] { inner.dawdle(); }).get();
          weft::this_thread::checkpoint();
        };
        if (auto future = own.below(2) == 0 ? pool.trySubmit(body) : pool.trySubmit(task, body))
          accepted.push_back(std::move(*future));
      }
      for (auto& future : accepted) {
        try {
          future.get();
        } catch (const weft::TaskCancelled&) {
          // It is counted as cancelled.
        }
      }
    });
  }
  weft::this_thread::sleepFor(5 * play.moment());
  play.below(2) == 0 ? pool.shutdown() : pool.shutdownNow();
  submitters.join();
  pool.awaitTermination({});
  const weft::ExecutorStats stats = pool.stats();
  require(stats.completed + stats.cancelled + stats.rejected == submitted,
          "each task ends or is rejected");
}

void periodicRuns(Play play) {
  std::atomic<int> inside = 0;
  auto scheduler = weft::newScheduledThreadPool(2);
  const auto task = scheduler.scheduleAtFixedRate(
      [&, own = play.fork()]() mutable {
        const weft::Uncancellable runsToItsEnd;
        require(++inside == 1, "runs never overlap");
        own.dawdle();
        --inside;
      },
      0s, play.moment() + 20us);
  const auto due = weft::Clock::now() + play.moment();
  require(scheduler.schedule(weft::Clock::now, due).get() >= due, "nothing runs early");
  task.cancel();
  task.wait();
  require(inside == 0, "wait outlasts the last run");
}

void growTree(Play play, int depth, std::atomic<int>& alive) {
  const std::unique_ptr<std::atomic<int>, void (*)(std::atomic<int>*)> counted(
      &alive, [](std::atomic<int>* count) { --*count; });
  ++alive;
  play.dawdle();
  if (play.below(30) == 0) throw std::range_error("as planned");
  weft::Scope children;
  for (int i = 0; i < depth; ++i)
    children.fork([&, depth, own = play.fork()] { growTree(own, depth - 1, alive); });
  children.join();
}

void cancelledTree(Play play) {
  std::atomic<int> alive = 0;
  auto root = weft::async([&, own = play.fork()] { growTree(own, 3, alive); });
  if (!root.waitFor(4 * play.moment())) root.cancel();
  try {
    root.get();
  } catch (const std::runtime_error&) {
    // It failed or was cancelled.
  }
  require(alive == 0, "no child outlives its scope");
}

// A long one is met by the trimmer, which comes after two to four seconds.
void hibernation(Play play) {
  const bool isLong = play.below(300) == 0;
  const auto channel = std::make_shared<weft::Channel<int>>(0);
  const auto bear = weft::startVirtual({.hibernate = true}, [channel, isLong] {
    std::array<int, 300> numbers{};
    std::iota(numbers.begin(), numbers.end(), 0);
    const int* volatile where = numbers.data();
    try {
      isLong ? require(channel->receive() == 5, "the item arrives")
             : weft::this_thread::sleepFor(1h);
    } catch (const weft::Cancelled&) {
      // That is how the sleep ends.
    }
    require(std::accumulate(where, where + numbers.size(), 0) == 299 * 150,
            "a stack comes back whole");
  });
  if (isLong) {
    stragglers().add();
    weft::startVirtual([channel, bear, rest = 2s + play.below(2000) * 1ms] {
      weft::this_thread::sleepFor(rest);
      channel->send(5);
      bear.join();
      stragglers().done();
    });
    return;
  }
  play.dawdle();
  bear.cancel();
  bear.join();
}

// One at a time, so that a carrier is left to take the work over.
void heldCarrier(Play play) {
  static const bool alone = weft::runtimeStats().carriers == 1;
  static weft::Mutex oneHog;
  if (play.below(20) != 0) return;
  const std::lock_guard held(oneHog);
  const weft::Pinned here;
  auto other = weft::async([] { return 1; });
  for (const auto end = std::chrono::steady_clock::now() + 4ms;
       std::chrono::steady_clock::now() < end || !(alone || other.ready());) {
  }
  require(other.get() == 1, "work behind a stuck carrier is done");
}

void promises(Play play) {
  weft::Promise<int> promise;
  std::atomic<int> settlers = 0;
  weft::Scope rivals;
  auto doubled = promise.future().then([](int value) { return 2 * value; });
  for (int i = 0; i < 2; ++i) {
    rivals.fork([&, own = play.fork()]() mutable {
      own.dawdle();
      if (promise.setValue(21)) ++settlers;
    });
  }
  auto never = weft::async([] { return weft::this_thread::sleepFor(1h), 0; });
  auto first = weft::whenAny(std::move(doubled), std::move(never));
  require(std::get<0>(weft::whenAll(std::move(first), weft::async([] {})).get()) == 42,
          "the first result wins");
  rivals.join();
  require(settlers == 1, "a promise is kept once");
}

void completions(Play play) {
  constexpr int tasks = 12;
  weft::CompletionQueue queue(1 + play.below(4));
  int sum = 0;
  weft::Scope posters;
  for (int i = 1; i <= tasks; ++i) {
    posters.fork([&, i, own = play.fork()]() mutable {
      own.dawdle();
      queue.post([&sum, i] { sum += i; });
    });
  }
  for (std::size_t drained = 0; drained < tasks; drained += queue.drain({.count = 3})) {
    pollfd watched{queue.descriptor(), POLLIN, 0};
    poll(&watched, 1, -1);
  }
  posters.join();
  require(sum == tasks * (tasks + 1) / 2, "each callback runs once");
}

void inspection(Play play) {
  if (play.below(20) != 0) return;
  const auto stacks = play.below(100) == 0 ? weft::Stacks::all : weft::Stacks::none;
  require(weft::snapshotThreads(stacks).deadlocks.empty(), "no deadlock is claimed");
  require(!weft::metricsText().empty(), "there are metrics");
  static weft::Mutex oneTrace;
  const std::lock_guard held(oneTrace);
  weft::Trace trace(1 << 16);
  play.dawdle();
  for (const weft::TraceEvent& turn : trace.stop())
    require(turn.length >= 0ns, "no turn ends before it begins");
}

constexpr std::array tasks{
    Scene{"shutdown", shutdownRace},    Scene{"periodic runs", periodicRuns},
    Scene{"tree", cancelledTree},       Scene{"hibernation", hibernation},
    Scene{"held carrier", heldCarrier}, Scene{"inspection", inspection},
    Scene{"promises", promises},        Scene{"completions", completions},
};

}  // namespace

std::span<const Scene> taskScenes() { return tasks; }

}  // namespace stress
