#pragma once

#include <cstddef>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include <weft/executor_service.hpp>
#include <weft/when.hpp>

namespace weft {

struct ExecutorOptions {
  /// Threads are named `name-1`, `name-2` and so on. The default is `pool`.
  std::string name{};
  /// Further tasks wait in order, and own no stack meanwhile. Zero throws. The default is no limit.
  std::optional<std::size_t> maxRunning{};
  /// Further tasks are rejected. Zero means no queue. The default is no limit.
  std::optional<std::size_t> maxQueued{};
  /// Makes it a tenant. Tenants share the carriers, and the concurrency slots of
  /// `RuntimeOptions::maxRunning`, in proportion to their weights. Zero throws.
  std::optional<unsigned> weight{};
  /// For each task, from its submission. A queued task then never starts, and a running one is
  /// cancelled with `CancelReason::timeQuota`.
  Quota timeQuota{};
  /// For each task's time on the carriers, with that of the threads that it starts.
  Quota cpuQuota{};
  /// While the oldest queued task has waited longer, further tasks are rejected.
  std::optional<Duration> maxQueueDelay{};
  /// As `ThreadOptions::hibernate`, for each task.
  bool hibernate = false;
};

namespace detail {
template <class Tasks>
using ResultOfEach = ResultOf<decltype(*std::begin(std::declval<Tasks&>()))>;
}

/// Runs the tasks that it is given, each on a new virtual thread or on the caller.
class WEFT_API Executor : public ExecutorService {
 public:
  explicit Executor(std::shared_ptr<detail::ExecutorCore> core) noexcept
      : ExecutorService(std::move(core)) {}

  /// Throws `Rejected`. The caller may yield to other threads.
  template <detail::Callable Fn>
  Future<detail::ResultOf<Fn>> submit(Fn&& fn) & {
    return offer(std::forward<Fn>(fn), IfRejected::raise, std::nullopt);
  }

  /// Empty in place of throwing `Rejected`.
  template <detail::Callable Fn>
  std::optional<Future<detail::ResultOf<Fn>>> trySubmit(Fn&& fn) & {
    auto future = offer(std::forward<Fn>(fn), IfRejected::returnEmpty, std::nullopt);
    return future.valid() ? std::optional(std::move(future)) : std::nullopt;
  }

  /// The same two with options. A caller executor throws `std::logic_error`.
  template <detail::Callable Fn>
  Future<detail::ResultOf<Fn>> submit(const TaskOptions& options, Fn&& fn) & {
    return offer(std::forward<Fn>(fn), IfRejected::raise, std::nullopt, &options);
  }
  template <detail::Callable Fn>
  std::optional<Future<detail::ResultOf<Fn>>> trySubmit(const TaskOptions& options, Fn&& fn) & {
    auto future = offer(std::forward<Fn>(fn), IfRejected::returnEmpty, std::nullopt, &options);
    return future.valid() ? std::optional(std::move(future)) : std::nullopt;
  }

  /// Parks while the queue is full, first come, first served. Throws `Rejected` at the deadline or
  /// on a shutdown, and `Cancelled`; the task has then not been accepted.
  template <detail::Callable Fn>
  Future<detail::ResultOf<Fn>> submitWhenRoom(Fn&& fn, Deadline deadline = {}) & {
    return offer(std::forward<Fn>(fn), IfRejected::raise, deadline);
  }

  /// As `setMaxRunning`, for the queue. Zero means none. Tasks that are queued already stay.
  void setMaxQueued(std::optional<std::size_t> count);
  /// Takes effect at once. Throws `std::invalid_argument` for a bad weight, and `std::logic_error`
  /// if the executor was made without one.
  void setWeight(unsigned weight);

  // These two take a container of callables. Every task has ended when they return or throw: a
  // rejection, or the caller's cancellation, cancels those that were submitted.

  /// Returns the futures in order, all ready. Tasks that have not ended by the deadline are
  /// cancelled.
  template <class Tasks>
  std::vector<Future<detail::ResultOfEach<Tasks>>> invokeAll(Tasks tasks,
                                                             Deadline deadline = {}) & {
    Batch<Tasks> batch(*this, tasks);
    detail::decide(batch.submitted, detail::Decisive::none, deadline);
    return std::move(batch.futures);
  }

  /// Returns the result of the first to succeed, and cancels the others. If none does, it throws
  /// the first failure, or `TimedOut`. Throws `std::invalid_argument` if there is no task.
  template <class Tasks>
  detail::ResultOfEach<Tasks> invokeAny(Tasks tasks, Deadline deadline = {}) & {
    detail::requireTasks(std::size(tasks));
    Batch<Tasks> batch(*this, tasks);
    return batch.futures[detail::decide(batch.submitted, detail::Decisive::success, deadline)]
        .get();
  }

 private:
  enum class IfRejected { raise, returnEmpty };

  template <class Tasks>
  struct Batch {
    Batch(Executor& executor, Tasks& tasks) {
      futures.reserve(std::size(tasks));
      submitted.reserve(std::size(tasks));
      for (auto& task : tasks) {
        futures.push_back(executor.submit(std::move(task)));
        submitted.add(detail::FutureAccess::completionOf(futures.back()));
      }
    }

    std::vector<Future<detail::ResultOfEach<Tasks>>> futures;
    detail::TaskSet submitted;
  };

  template <class Fn>
  Future<detail::ResultOf<Fn>> offer(Fn&& fn, IfRejected ifRejected,
                                     std::optional<Deadline> timeout,
                                     const TaskOptions* options = nullptr) {
    using T = detail::ResultOf<Fn>;
    return Future<T>(
        accept(detail::recipeFor<T>(std::forward<Fn>(fn)), ifRejected, timeout, options));
  }

  detail::ResultRef accept(const detail::Recipe& recipe, IfRejected ifRejected,
                           std::optional<Deadline> timeout, const TaskOptions* options);
};

/// Gives each task a new virtual thread. Throws `std::invalid_argument` for a bad option.
[[nodiscard]] WEFT_API Executor newVirtualThreadPool(const ExecutorOptions& options = {});

/// Runs each task inside `submit`, as part of the calling thread, and returns a ready future. It is
/// for handlers that never block. `shutdownNow` does not cancel the callers.
[[nodiscard]] WEFT_API Executor newCallerExecutor(std::string_view name = "caller");

}  // namespace weft
