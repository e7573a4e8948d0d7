// What a thread costs in memory, and what its context adds to a spawn.
// Usage: thread-memory [parked|short|sleepers|hibernating]...

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <map>
#include <weft/weft.hpp>

#include "tests/support/process_status.hpp"

namespace {

using namespace std::chrono_literals;
using weft::test::footprintBytes;
using weft::test::statusField;

constexpr int million = 1'000'000;

void show(const char* name, long value) { std::cout << name << ": " << value << std::endl; }

long cpuNanos() {
  timespec now{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

long mappings() {
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
}

void allocate() {
  void* volatile block = std::malloc(100);
  std::free(block);
}

long bytesOfEachParked(void (*first)()) {
  constexpr int count = 20'000;
  const long before = footprintBytes();
  auto& parked = *new weft::Latch(count);
  static weft::Latch never(1);
  for (int i = 0; i < count; ++i) {
    weft::startVirtual([&parked, first] {
      first();
      parked.countDown();
      never.wait();
    });
  }
  parked.wait();
  return (footprintBytes() - before) / count;
}

void parked() {
  show("A parked thread, bytes", bytesOfEachParked([] {}));
  show("One that has called malloc, bytes", bytesOfEachParked(allocate));
}

long nanosOfEachThread(int count, void (*body)()) {
  constexpr int batch = 1000;
  const long begin = cpuNanos();
  for (int started = 0; started < count; started += batch) {
    weft::WaitGroup running;
    running.add(batch);
    for (int i = 0; i < batch; ++i)
      weft::startVirtual([&running, body] { body(), running.done(); });
    running.wait();
  }
  return (cpuNanos() - begin) / count;
}

void shortThreads() {
  static pthread_key_t key;
  pthread_key_create(&key, std::free);
  const auto useAll = [] {
    thread_local std::string text;
    text.assign(200, 'x');
    pthread_setspecific(key, std::malloc(100));
  };
  show("An empty thread, ns", nanosOfEachThread(million, [] {}));
  show("One with malloc, a thread_local string and a key, ns", nanosOfEachThread(million, useAll));
  show("Memory after a million of those, KB", footprintBytes() / 1000);
  nanosOfEachThread(9 * million, useAll);
  show("After ten million, KB", footprintBytes() / 1000);
}

void sleepers(bool hibernate) {
  constexpr int woken = million / 20;
  static weft::Latch asleep(million);
  static weft::Latch awake(woken);
  std::vector<weft::VirtualThread> scattered;
  for (int i = 0; i < million; ++i) {
    auto thread = weft::startVirtual({.stackSize = 64 << 10, .hibernate = hibernate}, [] {
      asleep.countDown();
      try {
        weft::this_thread::sleepFor(1h);
      } catch (const weft::Cancelled&) {
        awake.countDown();
      }
    });
    if (i % (million / woken) == 0) scattered.push_back(std::move(thread));
  }
  asleep.wait();
  show("A million sleepers' peak, MB",
       (statusField("VmHWM:") + statusField("VmPTE:")) * 1024 / million);
  show("Mappings", mappings());
  for (const auto& thread : scattered) thread.cancel();
  awake.wait();
  show("Mappings after every twentieth has woken", mappings());
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> modes{{"parked", parked},
                                                {"short", shortThreads},
                                                {"sleepers", [] { sleepers(false); }},
                                                {"hibernating", [] { sleepers(true); }}};
  std::vector<std::string> chosen(argv + 1, argv + argc);
  if (chosen.empty()) chosen = {"parked", "short"};
  for (const std::string& mode : chosen) {
    if (!modes.contains(mode)) {
      std::cerr << "usage: thread-memory [parked|short|sleepers|hibernating]...\n";
      return 2;
    }
    // Each has a new runtime, in a child.
    if (fork() == 0) {
      weft::configure({.carriers = 1});
      weft::async(modes.at(mode)).get();
      _exit(0);
    }
    if (int status = 0; wait(&status) < 0 || status != 0) return 1;
  }
}
