// How costs grow with numbers, and what a second core gains.

#include <sys/mman.h>
#include <sys/wait.h>

#include <cmath>
#include <deque>
#include <iostream>
#include <random>
#include <weft/weft.hpp>

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int million = 1'000'000;

// Each figure has a new runtime, in a child.
void show(std::size_t carriers, const std::function<double()>& measure) {
  std::cout.flush();
  if (fork() == 0) {
    weft::configure({.carriers = carriers});
    std::cout << ' ' << std::lround(weft::async(measure).get()) << " |" << std::flush;
    _exit(0);
  }
  int status = 0;
  if (wait(&status) < 0 || status != 0) throw std::runtime_error("a measurement failed");
}

void row(const char* name, std::initializer_list<int> counts, double (*measure)(int)) {
  std::cout << "| " << name << " |";
  for (const int count : counts) show(1, [=] { return measure(count); });
  std::cout << '\n';
}

// The second of two runs.
double nanosEach(long operations, const std::function<void()>& work) {
  work();
  const auto begin = Clock::now();
  work();
  return static_cast<double>((Clock::now() - begin).count()) / static_cast<double>(operations);
}

double wakeInTurn(int threads) {
  auto& turns = *new std::deque<weft::Semaphore>;
  static weft::Semaphore roundOver(0);
  for (int i = 0; i < threads; ++i) turns.emplace_back(0);
  for (int i = 0; i < threads; ++i) {
    weft::startVirtual([&own = turns[i], &next = i + 1 < threads ? turns[i + 1] : roundOver] {
      for (;;) own.acquire(), next.release();
    });
  }
  return nanosEach(million, [&] {
    for (int round = 0; round < million / threads; ++round) turns[0].release(), roundOver.acquire();
  });
}

// What the machine takes to reach that many stacks, one after another.
double missesAlone(int stacks) {
  constexpr std::size_t stride = 320 << 10;
  auto* memory = static_cast<char*>(mmap(nullptr, stride * stacks, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  auto slot = [&](int i) { return reinterpret_cast<void**>(memory + stride * (i % stacks)); };
  for (int i = 0; i < stacks; ++i) *slot(i) = slot(i + 1);
  void* volatile at = slot(0);
  return nanosEach(million, [&] {
    for (int i = 0; i < million; ++i) at = *static_cast<void**>(at);
  });
}

double scheduleAndCancel(int pending) {
  auto& scheduler = *new weft::ScheduledExecutor(weft::newScheduledThreadPool(1));
  std::minstd_rand random;
  auto schedule = [&] { return scheduler.schedule([] {}, 1h + random() % million * 1ms); };
  std::vector<weft::Future<void>> tasks(pending);
  std::generate(tasks.begin(), tasks.end(), schedule);
  return nanosEach(million, [&] {
    for (int i = 0; i < million; ++i) std::exchange(tasks[i % pending], schedule()).cancel();
  });
}

double queueAndRun(int queued) {
  return nanosEach(million, [&] {
    for (int round = 0; round < million / queued; ++round) {
      weft::Latch gate(1);
      auto pool = weft::newVirtualThreadPool({.maxRunning = 1});
      pool.submit([&] { gate.wait(); });
      for (int i = 0; i < queued; ++i) pool.submit([] {});
      gate.countDown();
    }
  });
}

double fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

double forkAndJoin(int n) {
  if (n < 26) return fibonacci(n);
  auto first = weft::async([n] { return forkAndJoin(n - 1); });
  return forkAndJoin(n - 2) + first.get();
}

}  // namespace

int main() try {
  std::cout << "| ns each, with this many | 1,000 | 31,250 | 1,000,000 |\n|---|--:|--:|--:|\n";
  const std::initializer_list<int> counts{1000, 31'250, million};
  row("Threads that wake one another in turn", counts, wakeInTurn);
  row("One dependent load from each of as many stacks", counts, missesAlone);
  row("Pending timers: schedule one and cancel the oldest", counts, scheduleAndCancel);
  row("Queued tasks: submit and run", counts, queueAndRun);

  std::cout << "\n| Fork and join, ms | 1 carrier | 2 carriers |\n|---|--:|--:|\n";
  for (int run = 1; run <= 5; ++run) {
    std::cout << "| Run " << run << " |";
    for (const std::size_t carriers : {1, 2}) {
      show(carriers, [] {
        return nanosEach(million, [] {
          if (forkAndJoin(48) != 4'807'526'976) std::abort();
        });
      });
    }
    std::cout << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
