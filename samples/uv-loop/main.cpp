// A libuv loop that hands work to virtual threads, and gets the results back on its own thread.

#include <uv.h>

#include <iostream>
#include <thread>
#include <weft/weft.hpp>

using namespace std::chrono_literals;

namespace {

constexpr long tasks = 10'000;
constexpr std::size_t capacity = 1000;

struct Host {
  // It keeps the queue full. A loop that takes work from elsewhere would catch `Rejected`.
  void submitNext() {
    if (submitted == tasks) return;
    auto work = [number = ++submitted] {
      std::this_thread::sleep_for(10ms);
      return number;
    };
    results.submit(workers, work, [this](weft::Future<long> result) {
      sum += result.get();
      submitNext();
      if (++finished == tasks) uv_close(reinterpret_cast<uv_handle_t*>(&watch), nullptr);
    });
  }

  weft::Executor workers = weft::newVirtualThreadPool({.name = "worker", .weight = 1});
  weft::CompletionQueue results{capacity};
  uv_poll_t watch{};
  long submitted = 0;
  long finished = 0;
  long sum = 0;
  long wakeUps = 0;
};

void drain(uv_poll_t* watch, int /*status*/, int /*events*/) {
  auto& host = *static_cast<Host*>(watch->data);
  ++host.wakeUps;
  host.results.drain({.time = 2ms});  // What is left waits for the loop's next turn.
}

}  // namespace

int main() {
  Host host;
  host.watch.data = &host;
  uv_poll_init(uv_default_loop(), &host.watch, host.results.descriptor());
  uv_poll_start(&host.watch, UV_READABLE, drain);
  for (std::size_t i = 0; i < capacity; ++i) host.submitNext();
  uv_run(uv_default_loop(), UV_RUN_DEFAULT);
  std::cout << host.finished << " results with the sum " << host.sum << " in " << host.wakeUps
            << " wake-ups\n";
}
