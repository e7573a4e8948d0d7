// Files and stdio: what a call costs, and what streams that block cost other threads.
// Usage: files [calls | printers | children]. It writes in the working directory.

#include <dlfcn.h>
#include <gnu/lib-names.h>

#include <algorithm>
#include <cstdio>
#include <thread>
#include <weft/weft.hpp>

#include "tests/support/descriptors.hpp"
#include "tests/support/process_status.hpp"

namespace {

using namespace std::chrono_literals;
using namespace weft::test;
using Nanoseconds = std::chrono::duration<double, std::nano>;
using Milliseconds = std::chrono::duration<double, std::milli>;

Nanoseconds timeOf(const auto& body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::steady_clock::now() - start;
}

// Times libc's own function on an OS thread, and the hook on a virtual thread, in turn.
template <class Function>
void compare(const char* what, const char* name, auto call) {
  constexpr int rounds = 101;
  constexpr int callsInRound = 2000;
  std::array<std::vector<Nanoseconds>, 2> times;
  auto round = [&](void* library, std::vector<Nanoseconds>& into) {
    auto* function = reinterpret_cast<Function*>(dlsym(library, name));
    into.push_back(timeOf([&] {
                     for (int i = 0; i < callsInRound; ++i) call(function);
                   }) /
                   callsInRound);
  };
  for (int i = 0; i < rounds; ++i) {
    std::thread([&] { round(dlopen(LIBC_SO, RTLD_NOW), times[0]); }).join();
    weft::startVirtual([&] { round(RTLD_DEFAULT, times[1]); }).join();
  }
  for (auto& side : times) std::ranges::sort(side);
  const Nanoseconds plain = times[0][rounds / 2];
  const Nanoseconds hooked = times[1][rounds / 2];
  std::printf("| %s | %.0f | %.0f | %.2f |\n", what, plain.count(), hooked.count(), hooked / plain);
}

void timeCalls() {
  std::puts("| Call, median | OS thread, ns | Virtual, ns | Ratio |\n|---|--:|--:|--:|");
  const Scratch scratch;
  const std::string path = scratch / "log";
  const Fd log(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600));
  const std::string line(100, 'x');
  compare<decltype(write)>("Append 100 bytes", "write",
                           [&](auto* with) { with(log, line.data(), line.size()); });
  compare<decltype(open)>("Open and close", "open",
                          [&](auto* with) { close(with(path.c_str(), O_WRONLY)); });
  FILE* sink = std::fopen("/dev/null", "w");
  compare<decltype(fprintf)>("`fprintf`", "fprintf",
                             [&](auto* with) { with(sink, "%s %d\n", "request", 12345); });
  compare<decltype(putc)>("`putc`", "putc", [&](auto* with) { with('x', sink); });
  std::fclose(sink);
}

void timePrinters() {
  constexpr int printers = 2000;
  constexpr int sleeps = 1000;
  Ends pipe = pipeEnds();
  const std::size_t filled = fill(pipe.far);
  FILE* stream = fdopen(pipe.far.release(), "w");
  setlinebuf(stream);
  std::vector<Milliseconds> late;
  const auto sleeper = weft::startVirtual([&] {
    for (int i = 0; i < sleeps; ++i) {
      late.emplace_back(timeOf([] { std::this_thread::sleep_for(1ms); }) - 1ms);
    }
  });
  const long before = osThreadCount();
  std::vector<weft::VirtualThread> threads(printers);
  for (auto& thread : threads)
    thread = weft::startVirtual([&] { std::fprintf(stream, "%d\n", 1); });
  sleeper.join();
  const long during = osThreadCount();
  take(pipe.near, filled + std::size_t{2} * printers);
  for (const auto& thread : threads) thread.join();
  std::fclose(stream);

  std::ranges::sort(late);
  std::printf("%d printers on a full pipe: %ld OS threads, from %ld. ", printers, during, before);
  std::printf("A 1 ms sleep is late by %.2f ms (median), %.2f (p99), %.2f (most).\n",
              late[sleeps / 2].count(), late[sleeps * 99 / 100].count(), late.back().count());
}

void timeChildren() {
  constexpr int children = 200;
  std::atomic<int> answered = 0;
  const Milliseconds total = timeOf([&] {
    auto pool = weft::newVirtualThreadPool();
    for (int i = 0; i < children; ++i) {
      pool.submit([&] {
        FILE* child = popen("sleep 1; echo done", "r");
        if (!child) return;
        if (std::array<char, 8> line{}; std::fgets(line.data(), line.size(), child)) ++answered;
        pclose(child);
      });
    }
  });
  std::printf("%d of %d one-second children, by popen and fgets: %.0f ms.\n", answered.load(),
              children, total.count());
}

}  // namespace

int main(int argc, char** argv) {
  auto wanted = [&](std::string_view part) { return argc < 2 || part == argv[1]; };
  if (wanted("calls")) timeCalls();
  if (wanted("printers")) timePrinters();
  if (wanted("children")) timeChildren();
}
