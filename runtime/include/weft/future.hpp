#pragma once

#include <coroutine>
#include <exception>
#include <memory>
#include <stdexcept>
#include <weft/cancellation.hpp>
#include <weft/detail/completion_ref.hpp>
#include <weft/select.hpp>
#include <weft/with_timeout.hpp>

namespace weft {

/// What `Future::get` throws for a task that ended because it was cancelled.
class WEFT_API TaskCancelled : public std::runtime_error {
 public:
  explicit TaskCancelled(CancelReason reason);

  [[nodiscard]] CancelReason reason() const noexcept { return reason_; }

 private:
  CancelReason reason_;
};

template <class T>
class SharedFuture;

/// The result of a task or a promise. Dropping it neither blocks nor cancels; a failure that was
/// never read goes to the error handler. Any threads may wait or cancel at the same time.
template <class T>
class Future {
 public:
  using ValueType = T;

  /// Has no task: `cancel` does nothing, and the waits throw `std::logic_error`.
  Future() noexcept = default;
  explicit Future(detail::ResultRef result) noexcept : result_(std::move(result)) {}

  /// Parks until the task has ended. Returns its result, rethrows its exception, or throws
  /// `TaskCancelled`; a second call throws `std::logic_error`. If the caller is cancelled, it
  /// cancels the task and waits for its end before it throws `Cancelled`.
  T get() { return static_cast<detail::Result<T>&>(result_.take()).take(); }

  /// Parks until the task has ended. If the caller is cancelled, it throws and leaves the task
  /// alone.
  void wait() const { static_cast<void>(waitFor({})); }
  /// The same, but false when the time is up.
  bool waitFor(Deadline deadline) const { return result_.completion().waitFor(deadline); }

  /// Whether the task's body has ended and its callable has been destroyed.
  [[nodiscard]] bool ready() const { return result_.completion().ready(); }

  /// Cancels the task, and does not wait. A task that an executor has not started never starts.
  void cancel() const noexcept { result_.completion().cancel(); }

  /// Kept for the tasks of a tenant, and for others that have quotas or `TaskOptions`. It may be
  /// called at any time, also after `get`.
  [[nodiscard]] std::optional<TaskTimes> times() const { return result_.completion().times(); }

  [[nodiscard]] bool valid() const noexcept { return static_cast<bool>(result_.completion()); }

  // Each of these uses the future up. Cancelling the one that it returns cancels this one's task.

  /// Calls `fn` with the result, on a new virtual thread that starts when the task has ended. A
  /// failure or a cancellation is passed on instead.
  template <class Fn>
  auto then(Fn fn) && {
    return std::move(*this).continueWith([fn = std::move(fn)](
                                             Future& self) mutable -> decltype(auto) {
      if constexpr (std::is_void_v<T>) {
        self.get();
        return std::invoke(fn);
      } else if constexpr (std::is_reference_v<T>) {
        return std::invoke(fn, self.get());
      } else {
        // A reference from `fn` may point into the argument, so it is copied while that lives.
        return static_cast<std::decay_t<std::invoke_result_t<Fn&, T>>>(std::invoke(fn, self.get()));
      }
    });
  }

  /// If the task fails, calls `fn` with the `std::exception_ptr` for a result in its place, on a
  /// new virtual thread. A result or a cancellation is passed on.
  template <std::invocable<std::exception_ptr> Fn>
  Future recover(Fn fn) && {
    return std::move(*this).continueWith([fn = std::move(fn)](Future& self) mutable -> T {
      try {
        const Uncancellable itHasEnded;
        return self.get();
      } catch (...) {
        return std::invoke(fn, std::current_exception());
      }
    });
  }

  /// Cancels the task if it has not ended by the deadline. Once it has ended, the new future has
  /// its partial result if it gave one, and otherwise `TimedOut`.
  Future orTimeout(Deadline deadline) && {
    detail::TaskSet source;
    source.add(result_.completion());
    auto body = [source = std::move(source), self = std::move(*this), deadline]() mutable -> T {
      self.result_.joinOrTimeOut(deadline);
      detail::followCancellation(self.result_.completion());
      return self.get();
    };
    return Future(detail::startCombinator(detail::recipeFor<T>(std::move(body))));
  }

  /// For several readers.
  SharedFuture<T> share() && { return SharedFuture<T>(std::move(result_)); }

 private:
  friend struct detail::FutureAccess;

  template <class Fn>
  auto continueWith(Fn fn) && {
    using U = std::remove_cv_t<std::invoke_result_t<Fn&, Future&>>;
    const detail::CompletionRef source = result_.completion();
    auto body = [self = std::move(*this), fn = std::move(fn)]() mutable -> U {
      detail::followCancellation(self.result_.completion());
      return fn(self);
    };
    return Future<U>(detail::startAfter(source, detail::recipeFor<U>(std::move(body))));
  }

  detail::ResultRef result_;
};

/// A result that any number of threads may read. It may be copied. A failure that none of them has
/// read goes to the error handler when the last copy is dropped.
template <class T>
class SharedFuture {
 public:
  /// Has no task, like an empty `Future`.
  SharedFuture() noexcept = default;

  /// Parks until the task has ended. Returns a reference to its result, which lives as long as a
  /// copy of this does, or throws as `Future::get`. A cancelled caller leaves the task alone.
  decltype(auto) get() const {
    wait();
    return static_cast<const detail::Result<T>&>(result_->peek()).peek();
  }

  // As for `Future`.
  void wait() const { static_cast<void>(waitFor({})); }
  bool waitFor(Deadline deadline) const { return task_.waitFor(deadline); }
  [[nodiscard]] bool ready() const { return task_.ready(); }
  [[nodiscard]] std::optional<TaskTimes> times() const { return task_.times(); }
  void cancel() const noexcept { task_.cancel(); }

 private:
  friend class Future<T>;
  friend struct detail::FutureAccess;

  explicit SharedFuture(detail::ResultRef result)
      : task_(result.completion()),
        result_(std::make_shared<detail::ResultRef>(std::move(result))) {}

  detail::CompletionRef task_;
  std::shared_ptr<detail::ResultRef> result_;
};

namespace detail {

struct FutureAccess {
  template <class T>
  static const CompletionRef& completionOf(const Future<T>& future) noexcept {
    return future.result_.completion();
  }
  template <class T>
  static const CompletionRef& completionOf(const SharedFuture<T>& future) noexcept {
    return future.task_;
  }
};

template <class F>
concept AnyFuture = requires(F& future) {
  FutureAccess::completionOf(future);
};

template <class F, class Handler>
struct ReadyCase {
  ChannelCore::Case describe() { return task.endCase(); }
  void handle(const ChannelCore::Case& /*chosen*/) {
    if constexpr (std::invocable<Handler&>) {
      std::invoke(handler);
    } else {
      std::invoke(handler, future.get());
    }
  }

  F& future;
  CompletionRef task;
  Handler handler;
};

// `F` is a reference, or the type of a temporary that is kept here.
template <class F>
struct FutureAwaiter {
  [[nodiscard]] bool await_ready() const noexcept { return false; }
  void await_suspend(std::coroutine_handle<> coroutine) {
    // A copy, since the coroutine may resume and destroy this before the call has returned.
    const CompletionRef source = FutureAccess::completionOf(future);
    startAfter(source, recipeFor<void>([coroutine] { coroutine.resume(); }));
  }
  decltype(auto) await_resume() { return future.get(); }

  F future;
};

}  // namespace detail

/// A case for `select`, which can go ahead once a `Future` or `SharedFuture` is ready. A handler
/// that takes an argument is given `future.get()`, so a failure is then thrown from the `select`.
/// If another case is chosen, the future and its task are left alone.
template <detail::AnyFuture F, class Handler>
detail::ReadyCase<F, Handler> onReady(F& future, Handler handler) {
  return {future, detail::FutureAccess::completionOf(future), std::move(handler)};
}

/// Suspends a coroutine until a `Future` or `SharedFuture` is ready, and gives what `get` does. The
/// coroutine always resumes on a new virtual thread, so it may then wait in any way.
template <detail::AnyFuture F>
detail::FutureAwaiter<F> operator co_await(F&& future) {
  return {std::forward<F>(future)};
}

}  // namespace weft
