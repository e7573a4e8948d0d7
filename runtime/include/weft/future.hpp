#pragma once

#include <stdexcept>
#include <weft/cancellation.hpp>
#include <weft/detail/completion_ref.hpp>

namespace weft {

/// What `Future::get` throws for a task that ended because it was cancelled.
class WEFT_API TaskCancelled : public std::runtime_error {
 public:
  explicit TaskCancelled(CancelReason reason);

  [[nodiscard]] CancelReason reason() const noexcept { return reason_; }

 private:
  CancelReason reason_;
};

/// The result of a task. Dropping it neither blocks nor cancels; a failure that was never read goes
/// to the error handler. Any threads may wait or cancel at the same time.
template <class T>
class Future {
 public:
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

  [[nodiscard]] bool valid() const noexcept { return static_cast<bool>(result_.completion()); }

 private:
  detail::ResultRef result_;
};

}  // namespace weft
