// The cost of single operations. Each benchmark runs on a virtual thread, with one carrier.

#include <benchmark/benchmark.h>

#include <cstdio>
#include <weft/weft.hpp>

namespace {

using namespace std::chrono_literals;

// Runs `other` on a second virtual thread for as long as the benchmark lasts.
class Partner {
 public:
  explicit Partner(auto other) : thread_(weft::startVirtual(other)) {}
  ~Partner() {
    thread_.cancel();
    thread_.join();
  }
  Partner(const Partner&) = delete;
  Partner& operator=(const Partner&) = delete;

 private:
  weft::VirtualThread thread_;
};

void repeat(benchmark::State& state, auto operation) {
  while (state.KeepRunning()) operation();
}

void yieldThereAndBack(benchmark::State& state) {
  const Partner partner([] {
    while (!weft::this_thread::cancelled()) weft::this_thread::yield();
  });
  repeat(state, weft::this_thread::yield);
}

void checkpoint(benchmark::State& state) { repeat(state, weft::this_thread::checkpoint); }

void lockAndUnlock(benchmark::State& state) {
  weft::Mutex mutex;
  repeat(state, [&] { const std::lock_guard held(mutex); });
}

void readLocal(benchmark::State& state) {
  const weft::Local<int> local;
  repeat(state, [&] { benchmark::DoNotOptimize(*local); });
}

void sendAndReceiveBuffered(benchmark::State& state) {
  weft::Channel<int> channel(1);
  repeat(state, [&] {
    channel.send(1);
    benchmark::DoNotOptimize(channel.receive());
  });
}

// Two parks. The difference between the two forms is two timeouts armed and cancelled.
void semaphoreRoundTrip(benchmark::State& state, bool timed) {
  weft::Semaphore ping(0);
  weft::Semaphore pong(0);
  const weft::Deadline deadline = timed ? weft::Deadline(1h) : weft::Deadline();
  const Partner partner([&] {
    while (ping.tryAcquireFor(deadline)) pong.release();
  });
  repeat(state, [&] {
    ping.release();
    benchmark::DoNotOptimize(pong.tryAcquireFor(deadline));
  });
}

void scheduleAndCancel(benchmark::State& state) {
  auto scheduler = weft::newScheduledThreadPool(1);
  repeat(state, [&] { scheduler.schedule([] {}, 1h).cancel(); });
}

void add(const char* name, auto body, auto... arguments) {
  benchmark::RegisterBenchmark(name, [=](benchmark::State& state) {
    weft::async([&] { body(state, arguments...); }).get();
  })->UseRealTime();
}

}  // namespace

int main(int argc, char** argv) try {
  weft::configure({.carriers = 1});
  add("yieldThereAndBack", yieldThereAndBack);
  add("checkpoint", checkpoint);
  add("lockAndUnlock", lockAndUnlock);
  add("readLocal", readLocal);
  add("sendAndReceiveBuffered", sendAndReceiveBuffered);
  add("semaphoreRoundTrip", semaphoreRoundTrip, false);
  add("semaphoreRoundTripTimed", semaphoreRoundTrip, true);
  add("scheduleAndCancel", scheduleAndCancel);
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::RunSpecifiedBenchmarks();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
