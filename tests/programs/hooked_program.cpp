// A user's program whose standard calls must park: each part would deadlock its one carrier if they
// did not. Given a library, it loads that and has it make the read.

#include <dlfcn.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdio>
#include <functional>
#include <future>
#include <mutex>
#include <shared_mutex>
#include <thread>
#include <vector>
#include <weft/weft.hpp>

namespace {

volatile std::size_t one = 1;

// The first runs until it waits, and only the second can end that wait.
void together(const std::function<void()>& first, const std::function<void()>& second) {
  const auto waiter = weft::startVirtual(first);
  const auto waker = weft::startVirtual(second);
  waiter.join();
  waker.join();
}

long readByte(int descriptor) {
  char byte = 0;
  return read(descriptor, &byte, one);
}

long passAByte(long (*reader)(int)) {
  int ends[2];
  long moved = pipe(ends);
  long written = 0;
  together([&] { moved += reader(ends[0]); }, [&] { written = write(ends[1], "x", 1); });
  return moved + written;
}

// Two threads go through `section`, which gives way in the middle.
int inTurn(const std::function<void(const std::function<void()>&)>& section) {
  int count = 0;
  auto body = [&] {
    section([&] {
      const int before = count;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      count = before + 1;
    });
  };
  together(body, body);
  return count;
}

int lockAndWait() {
  std::mutex mutex;
  std::recursive_mutex recursive;
  std::shared_mutex shared;
  std::once_flag once;
  int total = inTurn([&](const auto& work) { (void)std::lock_guard{mutex}, work(); }) +
              inTurn([&](const auto& work) { (void)std::lock_guard{recursive}, work(); }) +
              inTurn([&](const auto& work) { (void)std::lock_guard{shared}, work(); }) +
              inTurn([&](const auto& work) { std::call_once(once, work); }) +
              inTurn([](const auto& work) { [[maybe_unused]] static const int x = (work(), 0); });

  std::condition_variable changed;
  std::promise<int> promise;
  bool ready = false;
  together(
      [&] {
        std::unique_lock held(mutex);
        changed.wait(held, [&] { return ready; });
        promise.set_value(1);
      },
      [&] {
        (void)std::lock_guard{mutex}, ready = true, changed.notify_one();
        total += promise.get_future().get();
      });
  return total;
}

// Virtual and ordinary threads contend for the allocator's locks and free each other's blocks.
std::size_t allocate() {
  std::mutex mutex;
  std::vector<std::vector<std::size_t>> shelf(64);
  std::atomic<std::size_t> damaged = 0;
  auto churn = [&] {
    for (std::size_t i = 0; i < 4000; ++i) {
      std::vector<std::size_t> block(1 + i * 37 % 5000, 1 + i * 37 % 5000);
      (void)std::lock_guard{mutex}, block.swap(shelf[i % shelf.size()]);
      damaged += !block.empty() && (block.front() != block.size() || block.back() != block.size());
      if (i % 64 == 0) std::this_thread::yield();
    }
  };
  const std::jthread first(churn);
  const std::jthread second(churn);
  for (int i = 0; i < 3; ++i) together(churn, churn);
  return damaged;
}

// Most loggers ask through `syscall`.
bool agreesOnThreadId() {
  return weft::async([] { return syscall(SYS_gettid) == gettid(); }).get();
}

const long beforeMain =
    (weft::configure({.carriers = 1, .maxSpareCarriers = 0}), passAByte(readByte));

}  // namespace

int main(int argc, char** argv) {
  auto* reader = argc > 1
                     ? reinterpret_cast<long (*)(int)>(dlsym(dlopen(argv[1], RTLD_NOW), "readByte"))
                     : readByte;
  std::printf("%ld %ld %d %zu\n", beforeMain, passAByte(reader), lockAndWait(), allocate());
  return agreesOnThreadId() ? 0 : 1;
}
