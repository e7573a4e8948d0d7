// Threads, futures, executors, cancellation and exceptions.

#include <atomic>
#include <future>
#include <stdexcept>
#include <stop_token>
#include <vector>
#include <weft/weft.hpp>

#include "bounded_queue.hpp"
#include "workload.hpp"

namespace everyday {
namespace {

Timing startAndJoin(long rounds, int threads) {
  return repeat(threads, rounds, [](int, long) {
    bool ran = false;
    startThread([&] { ran = true; })();
    check(ran, "the thread ran");
  });
}

Timing futureByStd(long rounds, int threads) {
  return repeat(threads, rounds, [](int, long round) {
    std::promise<long> promise;
    auto future = promise.get_future();
    const auto join = startThread([&] { promise.set_value(round); });
    check(future.get() == round, "the future has the value");
    join();
  });
}

Timing futureByWeft(long rounds, int threads) {
  return repeat(threads, rounds, [](int, long round) {
    check(weft::async([round] { return round; }).get() == round, "the future has the value");
  });
}

// The usual pool of threads that take tasks from a queue. An empty task ends a thread.
class ThreadPool {
 public:
  ThreadPool() {
    for (auto& join : joins_) {
      join = startThread([this] {
        for (Task task; (task = tasks_.receive().value()).valid();) task();
      });
    }
  }
  ~ThreadPool() {
    for (std::size_t i = 0; i < joins_.size(); ++i) tasks_.send({});
    for (const auto& join : joins_) join();
  }
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  std::future<long> submit(auto function) {
    Task task(function);
    auto future = task.get_future();
    tasks_.send(std::move(task));
    return future;
  }

 private:
  using Task = std::packaged_task<long()>;

  BoundedQueue<Task> tasks_{SIZE_MAX};
  std::array<std::function<void()>, 4> joins_;
};

// Each submitter hands in a batch of tasks and then reads their results.
Timing submitBatches(long rounds, int submitters, auto executorFor) {
  constexpr long batch = 16;
  Timing timing = repeat(submitters, rounds, [&](int submitter, long round) {
    auto submit = [&](long value) {
      return executorFor((round * submitters + submitter) * batch + value).submit([value] {
        return value;
      });
    };
    std::vector<decltype(submit(0))> futures;
    futures.reserve(batch);
    for (long i = 0; i < batch; ++i) futures.push_back(submit(i));
    for (long i = 0; i < batch; ++i) check(futures[i].get() == i, "each task has its result");
  });
  timing.operations *= batch;
  return timing;
}

Timing executeByStd(long rounds, int submitters) {
  ThreadPool pool;
  return submitBatches(rounds, submitters, [&](long) -> ThreadPool& { return pool; });
}

Timing executeByWeft(long rounds, int submitters, int executors,
                     const weft::ExecutorOptions& options) {
  std::vector<weft::Executor> pools;
  pools.reserve(executors);
  for (int i = 0; i < executors; ++i) pools.push_back(weft::newVirtualThreadPool(options));
  return submitBatches(rounds, submitters,
                       [&](long task) -> weft::Executor& { return pools[task % executors]; });
}

// Starts a thread, lets it begin to wait, cancels it and joins it.
Timing cancelByStd(long rounds, int threads) {
  return repeat(threads, rounds, [](int, long) {
    std::stop_source source;
    std::promise<void> started;
    bool stopped = false;
    const auto join = startThread([&] {
      std::mutex mutex;
      std::unique_lock held(mutex);
      started.set_value();
      stopped = !std::condition_variable_any().wait(held, source.get_token(), [] { return false; });
    });
    started.get_future().wait();
    source.request_stop();
    join();
    check(stopped, "the wait was stopped");
  });
}

Timing cancelByWeft(long rounds, int threads) {
  return repeat(threads, rounds, [](int, long) {
    weft::Latch started(1);
    auto waiter = weft::async([&] {
      started.countDown();
      try {
        weft::Latch(1).wait();
      } catch (const weft::Cancelled&) {
        return true;
      }
      return false;
    });
    started.wait();
    waiter.cancel();
    check(waiter.get(), "the wait was cancelled");
  });
}

// The count is what each frame has to clean up.
[[gnu::noinline]] void throwFrom(int depth, int& unwound) {
  const std::unique_ptr<int, decltype([](int* count) { ++*count; })> guard(&unwound);
  if (depth == 1) throw std::runtime_error("thrown");
  if (depth > 1) throwFrom(depth - 1, unwound);
}

Timing throwAndCatch(long rounds, int threads) {
  return repeat(threads, rounds, [](int, long) {
    constexpr int depth = 4;
    int unwound = 0;
    try {
      throwFrom(depth, unwound);
    } catch (const std::runtime_error&) {
      ++unwound;
    }
    check(unwound == depth + 1, "each frame is unwound, and the exception is caught");
  });
}

Timing callBlocking(long rounds, int threads) {
  return repeat(threads, rounds, [](int, long round) {
    check(weft::blocking([round] { return round; }) == round, "the call has its result");
  });
}

}  // namespace

void addTasks() {
  for (const int threads : {1, 16})
    add(named("start-join", threads), "std", with(startAndJoin, threads));
  for (const int threads : {1, 16}) {
    add(named("future", threads), "std", with(futureByStd, threads), 0.5);
    add(named("future", threads), "weft", with(futureByWeft, threads), 0.5);
  }
  for (const int submitters : {1, 64}) {
    const std::string name = named("executor", submitters);
    add(name, "std", with(executeByStd, submitters));
    add(name, "weft", with(executeByWeft, submitters, 1, weft::ExecutorOptions{}));
    add(name, "weft-limited",
        with(executeByWeft, submitters, 1, weft::ExecutorOptions{.maxRunning = 4}));
    for (const int tenants : {10, 1000}) {
      add(name, "weft-" + std::to_string(tenants) + "-tenants",
          with(executeByWeft, submitters, tenants,
               weft::ExecutorOptions{.maxRunning = 4, .weight = 1}));
    }
  }
  for (const int threads : {1, 16}) {
    add(named("cancel", threads), "std", with(cancelByStd, threads));
    add(named("cancel", threads), "weft", with(cancelByWeft, threads));
  }
  for (const int threads : {1, 16})
    add(named("throw", threads), "std", with(throwAndCatch, threads));
  for (const int threads : {1, 16})
    add(named("blocking", threads), "weft", with(callBlocking, threads));
}

}  // namespace everyday
