#pragma once

#include <functional>
#include <system_error>
#include <type_traits>
#include <weft/cancellation.hpp>
#include <weft/deadline.hpp>

namespace weft {

/// Work was cancelled because its time was up. Its code is `std::errc::timed_out`.
class WEFT_API TimedOut : public std::system_error {
 public:
  TimedOut();

  [[nodiscard]] const char* what() const noexcept override { return "weft: the time was up"; }
};

namespace detail {

/// The deadline of a `withTimeout` on the calling thread.
class WEFT_API TimeLimit {
 public:
  explicit TimeLimit(Deadline deadline) noexcept;
  ~TimeLimit();
  TimeLimit(const TimeLimit&) = delete;
  TimeLimit& operator=(const TimeLimit&) = delete;

  /// For a handler of `Cancelled`. Throws `TimedOut` if this limit alone is the cause.
  void throwIfCause();
  /// For a normal return. Throws `TimedOut` if a destructor has cancelled work because of this
  /// limit.
  void throwIfWorkWasLost() const {
    if (lostWork_ && !inherited_) throw TimedOut();
  }

 private:
  friend class CancelState;

  [[nodiscard]] bool expired() noexcept { return expired_ = expired_ || deadline_.passed(); }

  Deadline deadline_;  // No later than that of an outer limit in force.
  TimeLimit* outer_;
  // It is in force while these are as they were: a guard or an unwinding further in suspends it.
  unsigned shields_;
  int uncaught_;
  bool inherited_ = false;  // The deadline is the outer one's.
  bool expired_ = false;
  bool lostWork_ = false;
};

}  // namespace detail

/// Calls `fn` on the calling thread, virtual or ordinary. From the deadline on, the cancellable
/// waits inside it throw `Cancelled`, with the reason `timeQuota`; if that leaves `fn`, this throws
/// `TimedOut`. The thread itself is not cancelled. It also works under an `Uncancellable` guard and
/// during unwinding, to bound a clean-up.
template <class Fn>
std::invoke_result_t<Fn> withTimeout(Deadline deadline, Fn&& fn) {
  detail::TimeLimit limit(deadline);
  try {
    if constexpr (std::is_void_v<std::invoke_result_t<Fn>>) {
      std::invoke(std::forward<Fn>(fn));
      limit.throwIfWorkWasLost();
    } else {
      auto&& result = std::invoke(std::forward<Fn>(fn));
      limit.throwIfWorkWasLost();
      return std::forward<decltype(result)>(result);
    }
  } catch (const Cancelled&) {
    limit.throwIfCause();
    throw;
  }
}

}  // namespace weft
