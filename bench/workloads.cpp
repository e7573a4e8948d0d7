// The workloads of peers/README.md on Weft, written with the public API as a user would.

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <iostream>
#include <map>
#include <numeric>
#include <vector>
#include <weft/weft.hpp>

#include "plain_server.hpp"
#include "tests/support/process_status.hpp"

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int million = 1'000'000;

void report(std::string_view figure, double value) {
  std::cout << figure << ' ' << value << std::endl;
}

void check(bool ok) {
  if (!ok) throw std::logic_error("wrong result");
}

double nanosEach(int count, auto work) {
  const auto begin = Clock::now();
  work();
  return static_cast<double>((Clock::now() - begin).count()) / count;
}

// Runs the work twice and reports the second, so that every peer is measured warm.
void warm(std::string_view figure, int count, auto work) {
  work();
  report(figure, nanosEach(count, work));
}

void fanOut(int count, auto body) {
  weft::Latch done(count);
  for (int i = 0; i < count; ++i) {
    weft::startVirtual([&, i] {
      body(i);
      done.countDown();
    });
  }
  done.wait();
}

void spawn() {
  warm("spawn_ns", million, [] {
    std::atomic<int> ran = 0;
    fanOut(million, [&](int) { ++ran; });
    check(ran == million);
  });
}

long sumOfLeaves(long first, long size) {
  if (size == 1) return first;
  std::array<long, 10> parts{};
  fanOut(10, [&](int i) { parts[i] = sumOfLeaves(first + i * size / 10, size / 10); });
  return std::accumulate(parts.begin(), parts.end(), 0L);
}

void skynet() {
  warm("skynet_ns", million, [] { check(sumOfLeaves(0, million) == 499'999'500'000); });
}

void yield() {
  warm("yield_ns", 10 * million, [] {
    fanOut(100, [](int) {
      for (int n = 0; n < 100'000; ++n) weft::this_thread::yield();
    });
  });
}

void pingpong() {
  warm("pingpong_ns", million, [] {
    weft::Channel<int> ping(1);
    weft::Channel<int> pong(1);
    const auto echo = weft::startVirtual([&] {
      for (int i = 0; i < million; ++i) pong.send(*ping.receive());
    });
    for (int i = 0; i < million; ++i) {
      ping.send(i);
      check(pong.receive() == i);
    }
    echo.join();
  });
}

void mutex() {
  warm("mutex_ns", 10 * million, [] {
    weft::Mutex lock;
    int count = 0;
    fanOut(1000, [&](int) {
      for (int n = 0; n < 10'000; ++n) {
        const std::lock_guard held(lock);
        ++count;
      }
    });
    check(count == 10 * million);
  });
}

void parked() {
  const long before = weft::test::footprintBytes();
  static weft::Latch arrived(million);
  static weft::Latch release(1);
  long mostThreads = 0;
  report("park_ns", nanosEach(million, [&] {
           for (int i = 0; i < million; ++i) {
             weft::startVirtual([] {
               arrived.countDown();
               release.wait();
             });
             if (i % 10'000 == 0) mostThreads = std::max(mostThreads, weft::test::osThreadCount());
           }
           arrived.wait();
         }));
  report("parked_bytes", static_cast<double>(weft::test::footprintBytes() - before) / million);
  mostThreads = std::max(mostThreads, weft::test::osThreadCount());
  check(std::cmp_equal(mostThreads, weft::runtimeStats().carriers + 3));
}

double cpuNanos() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return 1e9 * static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         1e3 * static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

void timers() {
  constexpr int threads = 10'000;
  constexpr int ticks = 20;
  constexpr Clock::duration period = 100ms;
  std::vector<Clock::duration> late(std::size_t{threads} * ticks);
  const double cpu = cpuNanos();
  const auto begin = Clock::now() + 3 * period;
  fanOut(threads, [&](int i) {
    for (int tick = 0; tick < ticks; ++tick) {
      const auto due = begin + period * tick + period * i / threads;
      weft::this_thread::sleepUntil(due);
      late[i * ticks + tick] = Clock::now() - due;
    }
  });
  report("timer_cpu_ns", (cpuNanos() - cpu) / (threads * ticks));
  std::sort(late.begin(), late.end());
  check(late.front() >= 0ns);
  report("timer_p99_us", static_cast<double>(late[late.size() * 99 / 100].count()) / 1000);
}

// Computes on that many threads until `end`. Returns the process's CPU time for each round.
double compute(int threads, Clock::time_point end) {
  std::atomic<long> rounds = 0;
  const double cpu = cpuNanos();
  fanOut(threads, [&](int index) {
    auto state = static_cast<std::uint64_t>(index) + 1;
    for (; Clock::now() < end; ++rounds) {
      for (int i = 0; i < 100'000; ++i) state = (state ^ (state >> 7)) * 0x2545F4914F6CDD1D;
    }
    check(state != 0);
  });
  return (cpuNanos() - cpu) / static_cast<double>(rounds);
}

void crowded() {
  const double alone = compute(2, Clock::now() + 2s);
  auto listener = weft::TcpListener::bind("127.0.0.1:0");
  std::cout << "port " << listener.port() << std::endl;
  auto connection = listener.accept();
  const auto end = Clock::now() + 4s;
  const auto echo = weft::startVirtual([&] {
    for (std::array<char, 1> byte{}; Clock::now() < end && connection.read(byte) > 0;)
      connection.writeAll("x");
    connection.close();
  });
  std::vector<Clock::duration> late;
  const auto sleeper = weft::startVirtual([&] {
    for (auto began = Clock::now(); began < end; began = Clock::now()) {
      weft::this_thread::sleepFor(1ms);
      late.push_back(Clock::now() - began - 1ms);
    }
  });
  const double inCrowd = compute(64, end);
  echo.join();
  sleeper.join();
  std::sort(late.begin(), late.end());
  report("crowded_sleep_p99_us", static_cast<double>(late[late.size() * 99 / 100].count()) / 1000);
  report("crowded_cpu_percent", 100 * inCrowd / alone);
}

void serve() {
  auto listener = weft::TcpListener::bind("127.0.0.1:0");
  std::cout << "port " << listener.port() << std::endl;
  for (;;) {
    weft::startVirtual([connection = listener.accept()]() mutable {
      std::array<char, 1024> request{};
      std::error_code resetByClient;
      while (connection.read(request, resetByClient) > 0) {
        connection.writeAll(reply, resetByClient);
      }
    });
  }
}

// The same with libc's calls.
void serveLibc() {
  const int listener = listenAndSayWhere();
  for (;;) {
    weft::startVirtual([connection = accept(listener, nullptr, nullptr)] {
      std::array<char, 1024> request{};
      while (read(connection, request.data(), request.size()) > 0) {
        send(connection, reply.data(), reply.size(), MSG_NOSIGNAL);
      }
      close(connection);
    });
  }
}

void serveHogged() {
  weft::startVirtual([] {
    for (const std::atomic<bool> forever = true; forever;) {
    }
  });
  serve();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string_view, void (*)()> workloads{
      {"spawn", spawn},          {"skynet", skynet},
      {"yield", yield},          {"pingpong", pingpong},
      {"mutex", mutex},          {"parked", parked},
      {"timers", timers},        {"serve", serve},
      {"serve-libc", serveLibc}, {"serve-hogged", serveHogged},
      {"crowded", crowded}};
  if (argc != 2 || !workloads.contains(argv[1])) {
    std::cerr << "Give one workload:";
    for (const auto& [name, run] : workloads) std::cerr << ' ' << name;
    std::cerr << '\n';
    return 2;
  }
  weft::async(workloads.at(argv[1])).get();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
