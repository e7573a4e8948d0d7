#pragma once

#include <functional>
#include <memory>
#include <weft/executor.hpp>

namespace weft {

namespace detail {

class CompletionQueueCore;

/// A call that the loop is to make.
class Delivery {
 public:
  virtual ~Delivery() = default;
  virtual void deliver() = 0;
  /// The task whose end it waits for, if any.
  [[nodiscard]] virtual CompletionRef source() const noexcept { return {}; }
};

template <class Callback>
struct PlainDelivery final : Delivery {
  explicit PlainDelivery(Callback given) : callback(std::move(given)) {}
  void deliver() override { std::invoke(callback); }

  Callback callback;
};

template <class T, class Callback>
struct ResultDelivery final : Delivery {
  explicit ResultDelivery(Callback given) : callback(std::move(given)) {}
  void deliver() override { std::invoke(callback, std::move(future)); }
  [[nodiscard]] CompletionRef source() const noexcept override {
    return FutureAccess::completionOf(future);
  }

  Callback callback;
  Future<T> future;
};

}  // namespace detail

/// A drain ends at the first of these. It always makes one call if there is any.
struct DrainLimits {
  std::size_t count = SIZE_MAX;
  Duration time = std::chrono::milliseconds(5);
};

/// Carries results to an event loop that is not Weft's, such as libuv's or a GUI's. The loop
/// watches one descriptor, and calls `drain` when that is readable.
///
/// It holds at most `capacity` calls, with those whose tasks are still at work. A loop that falls
/// behind therefore slows its producers down. Any threads may call it at the same time.
class WEFT_API CompletionQueue {
 public:
  /// Throws `std::invalid_argument` for zero, and `std::system_error`.
  explicit CompletionQueue(std::size_t capacity);
  /// Cancels the tasks that are still at work, waits for them, and makes no further call. One of
  /// its own tasks waits for the others only.
  ~CompletionQueue();
  CompletionQueue(const CompletionQueue&) = delete;
  CompletionQueue& operator=(const CompletionQueue&) = delete;

  /// Readable for as long as there are calls to make. Do not read or close it.
  [[nodiscard]] int descriptor() const noexcept;

  /// Submits `fn`, and once it has ended has the loop call `callback` with its ready `Future`. It
  /// does not wait, so the loop may call it. Throws `Rejected` if this queue or the executor is
  /// full.
  template <detail::Callable Fn, std::invocable<Future<detail::ResultOf<Fn>>> Callback>
  void submit(Executor& executor, const TaskOptions& options, Fn&& fn, Callback callback) {
    submitWith<detail::ResultOf<Fn>>(
        std::move(callback), [&] { return executor.submit(options, std::forward<Fn>(fn)); });
  }
  template <detail::Callable Fn, std::invocable<Future<detail::ResultOf<Fn>>> Callback>
  void submit(Executor& executor, Fn&& fn, Callback callback) {
    submitWith<detail::ResultOf<Fn>>(std::move(callback),
                                     [&] { return executor.submit(std::forward<Fn>(fn)); });
  }

  /// Has the loop call `callback`. Parks while the queue is full. False at the deadline, or if the
  /// queue is being destroyed. Throws `Cancelled`.
  template <std::invocable Callback>
  bool post(Callback callback, Deadline deadline = {}) {
    return postDelivery(std::make_unique<detail::PlainDelivery<Callback>>(std::move(callback)),
                        deadline);
  }

  /// Makes calls on this thread, in the order in which they became ready, and returns how many.
  /// What one throws goes to the error handler.
  std::size_t drain(DrainLimits limits = {}) noexcept;

 private:
  template <class T, class Callback, class Start>
  void submitWith(Callback callback, Start start) {
    auto delivery = std::make_unique<detail::ResultDelivery<T, Callback>>(std::move(callback));
    Future<T>& future = delivery->future;
    submitDelivery(std::move(delivery), [&] { future = start(); });
  }

  void submitDelivery(std::unique_ptr<detail::Delivery> delivery,
                      const std::function<void()>& start);
  bool postDelivery(std::unique_ptr<detail::Delivery> delivery, Deadline deadline);

  std::shared_ptr<detail::CompletionQueueCore> core_;
};

}  // namespace weft
