#pragma once

// What a workload of bench/everyday is written with. Each is compiled once and linked into two
// programs: one that runs it on virtual threads, and one on OS threads with libc unhooked.

#include <chrono>
#include <functional>
#include <optional>
#include <string>

namespace everyday {

struct Timing {
  std::chrono::nanoseconds elapsed;
  long operations;
};

/// Does its work that many times on each of its threads, and checks the result.
using Workload = std::function<Timing(long rounds)>;

/// Adds a row to the table. Rows with one name do the same work, through different interfaces:
/// `libc`, `std`, `openssl`, or one that begins with `weft`. The goal is the greatest ratio of
/// virtual threads' time to OS threads'.
void add(const std::string& name, const std::string& interface, Workload workload,
         std::optional<double> goal = {});

void addFiles();
void addLocks();
void addQueues();
void addSockets();
void addTasks();
void addTls();

/// Ends the program unless `right`.
void check(bool right, const char* what);

/// Starts a thread of the kind that this program measures. Returns a function that joins it.
[[nodiscard]] std::function<void()> startThread(std::function<void()> body);

/// Starts the threads, and times them from when all exist until the last has finished.
std::chrono::nanoseconds timeThreads(int threads, const std::function<void(int thread)>& body);

/// Times an operation that each thread repeats.
Timing repeat(int threads, long rounds, auto operation) {
  const auto elapsed = timeThreads(threads, [&](int thread) {
    for (long round = 0; round < rounds; ++round) operation(thread, round);
  });
  return {elapsed, threads * rounds};
}

/// Times pairs of threads. Each round of a pair is one operation.
Timing repeatInPairs(int pairs, long rounds, auto first, auto second) {
  const auto elapsed = timeThreads(2 * pairs, [&](int thread) {
    for (long round = 0; round < rounds; ++round) {
      if (thread % 2 == 0) {
        first(thread / 2, round);
      } else {
        second(thread / 2, round);
      }
    }
  });
  return {elapsed, pairs * rounds};
}

/// A workload that gets these arguments after the number of rounds.
Workload with(auto function, auto... arguments) {
  return [=](long rounds) { return function(rounds, arguments...); };
}

inline std::string named(const std::string& work, int threads) {
  return work + '/' + std::to_string(threads);
}

}  // namespace everyday
