// A time limit needs no timer. While it is in force, each cancellable wait takes the earlier of its
// own deadline and the limit's, and reports the second as a cancellation.

#include <utility>
#include <weft/with_timeout.hpp>

#include "parker.hpp"

namespace weft {

TimedOut::TimedOut() : system_error(std::make_error_code(std::errc::timed_out)) {}

namespace detail {

TimeLimit::TimeLimit(Deadline deadline) noexcept : deadline_(deadline) {
  Parker& self = Parker::current();
  if (const TimeLimit* outer = self.limitInForce();
      outer && outer->deadline_.when() <= deadline.when()) {
    deadline_ = outer->deadline_;
    expired_ = outer->expired_;
    inherited_ = true;
  }
  shields_ = self.shields_;
  uncaught_ = self.uncaughtExceptions();
  outer_ = std::exchange(self.limit_, this);
}

TimeLimit::~TimeLimit() {
  Parker::current().limit_ = outer_;
  if (inherited_ && expired_) outer_->expired_ = true;
  if (inherited_ && lostWork_) outer_->lostWork_ = true;
}

void TimeLimit::throwIfCause() {
  if (expired_ && !inherited_ && !Parker::current().cancelledAndExposed()) throw TimedOut();
}

}  // namespace detail
}  // namespace weft
