// A time limit needs no timer. While it is in force, each cancellable wait takes the earlier of its
// own deadline and the limit's, and reports the second as a cancellation.

#include "cancel_state.hpp"

#include <utility>

#include "parker.hpp"
#include "sched/src/context/context.hpp"

namespace weft {
namespace detail {

bool CancelState::shielded() const noexcept { return shields_ != 0 || uncaughtExceptions() != 0; }

TimeLimit* CancelState::limitInForce() const noexcept {
  const bool inForce =
      limit_ && limit_->shields_ == shields_ && limit_->uncaught_ == uncaughtExceptions();
  return inForce ? limit_ : nullptr;
}

Deadline CancelState::limitDeadline() const noexcept {
  const TimeLimit* limit = limitInForce();
  return limit ? limit->deadline_ : Deadline();
}

[[gnu::noinline]] bool CancelState::limitHasExpired() const noexcept {
  TimeLimit* limit = limitInForce();
  return limit && limit->expired();
}

[[gnu::noinline]] bool CancelState::shortenToLimit(Deadline& deadline) noexcept {
  if (deadline.when() < limit_->deadline_.when() && !limit_->expired()) return false;
  deadline = limit_->expired_ ? Clock::time_point() : limit_->deadline_.when();
  return true;
}

CancelState::Unshielded::Unshielded(CancelState& state) noexcept
    : state_(state), shields_(std::exchange(state.shields_, 0)), limit_(state.limit_) {
  if (shields_ != 0) state_.limit_ = nullptr;
}

CancelState::Unshielded::~Unshielded() {
  state_.shields_ = shields_;
  state_.limit_ = limit_;
}

TimeLimit::TimeLimit(Deadline deadline) noexcept : deadline_(deadline) {
  CancelState& state = Parker::current().cancelState();
  if (const TimeLimit* outer = state.limitInForce();
      outer && outer->deadline_.when() <= deadline.when()) {
    deadline_ = outer->deadline_;
    expired_ = outer->expired_;
    inherited_ = true;
  }
  shields_ = state.shields_;
  uncaught_ = uncaughtExceptions();
  outer_ = std::exchange(state.limit_, this);
}

TimeLimit::~TimeLimit() {
  CancelState& state = Parker::current().cancelState();
  state.limit_ = outer_;
  if (!inherited_ && expired_) ++state.endedLimits_;
  if (inherited_ && expired_) outer_->expired_ = true;
  if (inherited_ && lostWork_) outer_->lostWork_ = true;
}

void TimeLimit::throwIfCause() {
  if (expired_ && !inherited_ && !Parker::current().cancelledAndExposed()) throw TimedOut();
}

}  // namespace detail

TimedOut::TimedOut() : system_error(std::make_error_code(std::errc::timed_out)) {}

Uncancellable::Uncancellable() noexcept { detail::Parker::current().cancelState().raiseShield(); }

Uncancellable::~Uncancellable() { detail::Parker::current().cancelState().lowerShield(); }

const char* toString(CancelReason reason) noexcept {
  switch (reason) {
    case CancelReason::requested:
      return "requested";
    case CancelReason::shutdown:
      return "shutdown";
    case CancelReason::timeQuota:
      return "timeQuota";
    case CancelReason::cpuQuota:
      return "cpuQuota";
    case CancelReason::replaced:
      return "replaced";
  }
  return "unknown";
}

}  // namespace weft
