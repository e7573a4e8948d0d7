// A user's program, built against the installed library. With an argument it has a bug.

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>
#include <weft/weft.hpp>

using namespace std::chrono_literals;

namespace {

// Shares plain data through each of Weft's ways to wait.
int shareCorrectly() {
  int total = 0;
  weft::Mutex mutex;
  weft::Latch counted(50);
  weft::Channel<std::vector<int>> channel(2);
  auto pool = weft::newVirtualThreadPool({.maxRunning = 20});
  for (int i = 0; i < 50; ++i) {
    pool.submit([&] {
      try {
        throw std::string(100, 'x');
      } catch (const std::string&) {
        weft::this_thread::sleepFor(1ms);
      }
      channel.send(weft::blocking([] { return std::vector<int>(10, 1); }));
    });
    weft::startVirtual([&] {
      const int first = channel.receive()->front();
      {
        const std::lock_guard held(mutex);
        total += first;
      }
      counted.countDown();
    });
  }
  counted.wait();

  auto scheduler = weft::newScheduledThreadPool(2);
  weft::Semaphore ran(0);
  int runs = 0;
  const auto periodic =
      scheduler.scheduleAtFixedRate([&] { ++runs == 5 ? ran.release() : void(); }, 0s, 1ms);
  ran.acquire();
  periodic.cancel();
  periodic.wait();
  total += runs >= 5 ? 1 : 0;

  auto listener = weft::TcpListener::bind("localhost:0");
  auto server = weft::async([&] {
    char byte = 0;
    listener.accept().read({&byte, 1});
    return total;
  });
  auto client = weft::TcpStream::connect("localhost:" + std::to_string(listener.port()));
  ++total;
  client.writeAll("x");
  return server.get();
}

void leaveThreadsParked() {
  static weft::Latch parked(10);
  for (int i = 0; i < 10; ++i) {
    weft::startVirtual([] {
      const std::vector<int> onlyOnThisStack(100);
      thread_local const std::vector<int> onlyInThisThread(100);
      parked.countDown();
      weft::this_thread::sleepFor(1h);
    });
  }
  parked.wait();
}

void overrunAfterAWait(std::size_t index) {
  weft::async([index] {
    volatile char small[8] = {};
    weft::this_thread::sleepFor(1ms);
    small[index] = 1;
    return small[0];
  }).get();
}

// Each thread's variable is its own, also on a stack that another has used.
void useOwnVariables() {
  for (int round = 0; round < 3; ++round) {
    weft::Scope scope;
    for (int i = 0; i < 20; ++i) {
      scope.fork([text = std::string(50, static_cast<char>('a' + i))] {
        thread_local std::string own;
        own += text;
        weft::this_thread::sleepFor(100us);
        if (own != text) std::abort();
      });
    }
    scope.join();
  }
}

char readWhatAThreadsEndHasFreed() {
  auto ended = weft::async([] {
    thread_local const std::string own(50, 'x');
    return own.data();
  });
  return weft::async([text = ended.get()] { return *static_cast<const volatile char*>(text); })
      .get();
}

void race() {
  int shared = 0;
  std::atomic<int> turn = 0;
  auto racer = [&] {
    const int own = turn.fetch_add(1, std::memory_order_relaxed);
    while (turn.load(std::memory_order_relaxed) < 2 + own) {
    }
    ++shared;
    turn.fetch_add(1, std::memory_order_relaxed);
    while (turn.load(std::memory_order_relaxed) < 4) {
    }
  };
  const auto other = weft::startVirtual(racer);
  weft::startVirtual(racer).join();
  other.join();
}

}  // namespace

int main(int argc, char** argv) {
  weft::configure({.carriers = 2});
  const std::string bug = argc > 1 ? argv[1] : "";
  if (bug == "overrun") overrunAfterAWait(bug.size() + 1);
  if (bug == "freed") return readWhatAThreadsEndHasFreed();
  if (bug == "race") race();
  useOwnVariables();
  leaveThreadsParked();
  std::printf("%d\n", shareCorrectly());
}
