#include "clock_limit.hpp"

#include "hook.hpp"

namespace weft::hooks {

Deadline deadlineIn(const timespec* length) noexcept {
  if (!length) return {};
  const Deadline whole = Duration(std::chrono::seconds(length->tv_sec));
  return Deadline::after(whole.when(), std::chrono::nanoseconds(length->tv_nsec));
}

timespec timeLeft(Deadline deadline) noexcept {
  const long left = Duration(deadline.when() - Clock::now()).nanoseconds().count();
  return {left / 1'000'000'000, left % 1'000'000'000};
}

timespec ClockLimit::remaining() const noexcept {
  timespec now{};
  clock_gettime(clock_, &now);
  if (at_->tv_sec < now.tv_sec) return {};
  const long borrow = at_->tv_nsec < now.tv_nsec ? 1 : 0;
  const timespec left{at_->tv_sec - now.tv_sec - borrow,
                      at_->tv_nsec - now.tv_nsec + borrow * 1'000'000'000};
  return left.tv_sec < 0 ? timespec{} : left;
}

std::optional<detail::WallTime> ClockLimit::wallTime() const noexcept {
  if (clock_ != CLOCK_REALTIME) return std::nullopt;
  const Clock::time_point whole(Duration(std::chrono::seconds(at_->tv_sec)).nanoseconds());
  return detail::WallTime(
      Deadline::after(whole, std::chrono::nanoseconds(at_->tv_nsec)).when().time_since_epoch());
}

detail::WallClockWait ClockLimit::deadline() const noexcept {
  if (never()) return {{}, std::nullopt};
  const timespec left = remaining();
  return {deadlineIn(&left), wallTime()};
}

// The caller compares the kernel's clock with the limit, and the test clock does not move that one.
// If it waited again and again, each wait would move the test clock on by all that is left.
bool ClockLimit::confirmExpiry() const noexcept {
  while (clock_source::frozen() &&
         systemCall(SYS_clock_nanosleep, clock_, TIMER_ABSTIME, at_, nullptr) == -EINTR) {
  }
  if (const auto end = wallTime()) return std::chrono::system_clock::now() >= *end;
  const timespec left = remaining();
  return left.tv_sec == 0 && left.tv_nsec == 0;
}

}  // namespace weft::hooks
