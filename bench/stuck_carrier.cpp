// How late sleeps, periodic runs and socket reads are while a thread holds one of two carriers.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <thread>
#include <vector>
#include <weft/weft.hpp>

namespace {

using namespace std::chrono_literals;
using weft::Clock;
using Lateness = std::vector<Clock::duration>;

// Each trial catches its carrier by surprise, so the time to notice is in the figures.
constexpr int trials = 10;
constexpr auto spinLength = 2s;
constexpr auto period = 2ms;

void report(const char* what, Lateness& lateness) {
  std::sort(lateness.begin(), lateness.end());
  auto at = [&](std::size_t percent) {
    return static_cast<double>(lateness[(lateness.size() - 1) * percent / 100].count()) / 1000;
  };
  std::printf("| %s | %.0f | %.0f | %.0f |\n", what, at(50), at(99), at(100));
}

struct Figures {
  Lateness sleeps;
  Lateness runs;
  Lateness reads;
};

// Each message is the time at which it was sent.
void sendTimes(weft::TcpStream& stream, const std::atomic<bool>& done) {
  for (; !done; std::this_thread::sleep_for(period)) {
    const Clock::time_point now = Clock::now();
    stream.writeAll({reinterpret_cast<const char*>(&now), sizeof now});
  }
  stream.shutdownWrite();
}

void trial(Figures& figures) {
  auto listener = weft::TcpListener::bind("127.0.0.1:0");
  auto near = weft::TcpStream::connect("127.0.0.1:" + std::to_string(listener.port()));
  auto far = listener.accept();
  std::atomic<bool> done = false;
  auto scheduler = weft::newScheduledThreadPool(1);
  auto pool = weft::newVirtualThreadPool();

  pool.submit([&] {
        std::error_code timedOut;
        std::array<char, 1> nothing{};
        const weft::Pinned pinned;
        far.read(nothing, 0s,
                 timedOut);  // Puts the socket into the set of the carrier that will spin.

        pool.submit([&] {
          for (Clock::time_point sent; far.read(std::as_writable_bytes(std::span(&sent, 1))) > 0;) {
            figures.reads.push_back(Clock::now() - sent);
          }
        });
        pool.submit([&] {
          while (!done) {
            const Clock::time_point due = Clock::now() + period;
            weft::this_thread::sleepUntil(due);
            figures.sleeps.push_back(Clock::now() - due);
          }
        });
        const Clock::time_point first = Clock::now();
        scheduler.scheduleAtFixedRate(
            [&, first, due = first]() mutable {
              const Clock::time_point now = Clock::now();
              figures.runs.push_back(now - due);
              due = now - (now - first) % period + period;
            },
            first, period);
        const std::jthread sender([&] { sendTimes(near, done); });
        for (const auto end = Clock::now() + spinLength; Clock::now() < end;) {
        }
        done = true;
      })
      .get();
}

}  // namespace

int main() try {
  weft::configure({.carriers = 2});
  Figures figures;
  for (int i = 0; i < trials; ++i) trial(figures);
  std::puts("| Late by, µs | Median | p99 | Worst |\n|---|--:|--:|--:|");
  report("Sleep", figures.sleeps);
  report("Periodic run", figures.runs);
  report("Socket read", figures.reads);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
