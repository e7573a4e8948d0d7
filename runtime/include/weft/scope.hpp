#pragma once

#include <memory>
#include <weft/future.hpp>

namespace weft {

namespace detail {

class TaskGroup;

/// What both kinds of scope are, without their types.
class WEFT_API ScopeCore {
 public:
  enum class Goal : bool { allSucceed, oneSucceeds };

  ScopeCore(Goal goal, Deadline deadline);
  ~ScopeCore();
  ScopeCore(const ScopeCore&) = delete;
  ScopeCore& operator=(const ScopeCore&) = delete;

  /// For `oneSucceeds` the scope keeps the result, and this returns none.
  ResultRef fork(const Recipe& recipe);
  /// For `oneSucceeds` it returns the winner's result.
  ResultRef join();
  void cancel() noexcept;

 private:
  std::shared_ptr<TaskGroup> group_;
};

}  // namespace detail

/// Child threads that cannot outlive a block. The first failure cancels the others; so do the
/// deadline, and cancelling the thread that made the scope. The destructor cancels and waits, and a
/// failure that no `join` has thrown then goes to the error handler.
class Scope {
 public:
  explicit Scope(Deadline deadline = {}) : core_(detail::ScopeCore::Goal::allSucceed, deadline) {}

  /// Starts `fn` on a new virtual thread with the caller's name. Children may fork too. Once the
  /// scope has failed or been cancelled, `fn` never runs and its future is cancelled.
  template <detail::Callable Fn>
  Future<detail::ResultOf<Fn>> fork(Fn&& fn) & {
    using T = detail::ResultOf<Fn>;
    return Future<T>(core_.fork(detail::recipeFor<T>(std::forward<Fn>(fn))));
  }

  /// Parks until all children have ended, and only then throws: the first failure, `TimedOut` if
  /// the deadline cut work short, or `Cancelled` if the caller is cancelled.
  void join() { core_.join(); }

  /// Cancels the children, and does not wait. That is no failure.
  void cancel() noexcept { core_.cancel(); }

 private:
  detail::ScopeCore core_;
};

/// A `Scope` that wants one result. The first child to succeed cancels the others, and failures do
/// not.
template <class T>
class FirstSuccessScope {
 public:
  explicit FirstSuccessScope(Deadline deadline = {})
      : core_(detail::ScopeCore::Goal::oneSucceeds, deadline) {}

  template <detail::Callable Fn>
  requires std::is_convertible_v<detail::ResultOf<Fn>, T>
  void fork(Fn&& fn) & { core_.fork(detail::recipeFor<T>(std::forward<Fn>(fn))); }

  /// Parks until all children have ended, and returns the first result. With none it throws
  /// `TimedOut` if the deadline cut work short, and otherwise the first failure; `std::logic_error`
  /// if nothing was forked, or for a second call. Throws `Cancelled`.
  T join() { return Future<T>(core_.join()).get(); }

 private:
  detail::ScopeCore core_;
};

}  // namespace weft
