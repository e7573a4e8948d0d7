#include "blocked_call.hpp"

#include "hooks/src/base/clock_limit.hpp"

namespace weft::hooks {

long socketOption(int socket, int option) noexcept {
  int value = 0;
  socklen_t size = sizeof value;
  const long result = systemCall(SYS_getsockopt, socket, SOL_SOCKET, option, &value, &size);
  return result < 0 ? result : value;
}

BlockedCall::BlockedCall(int descriptor, Direction direction, Kind kind) noexcept
    : descriptor_(descriptor),
      direction_(direction),
      kind_(kind),
      statusFlags_(systemCall(SYS_fcntl, descriptor, F_GETFL)),
      watch_(descriptor, direction) {
  if (!blocks() || kind != Kind::socket) return;
  timeval timeout{};
  socklen_t size = sizeof timeout;
  systemCall(SYS_getsockopt, descriptor, SOL_SOCKET,
             direction == Direction::read ? SO_RCVTIMEO : SO_SNDTIMEO, &timeout, &size);
  const timespec length{timeout.tv_sec, timeout.tv_usec * 1000};
  if (length.tv_sec != 0 || length.tv_nsec != 0) deadline_ = deadlineIn(&length);
}

long BlockedCall::wait() noexcept {
  if (!blocks()) return resultWithoutWait(-EAGAIN);
  if (ending_ != 0) return ending_;
  // A wake-up has come to nothing. Two states make a socket ready for good while its calls say
  // EAGAIN: a datagram socket or a listener that has been shut down, and a queue of errors.
  if (std::exchange(woken_, true) && kind_ == Kind::socket) {
    const std::uint32_t state =
        eventsNow(descriptor_, direction_ == Direction::read ? POLLRDHUP : 0);
    if (state & POLLRDHUP) {
      ending_ = -ESHUTDOWN;
      return 0;
    }
    if (state != 0) waitForChanges();
  }

  long result = waitWithGrace(
      deadline_, [this](Deadline end) { return changes_ ? awaitChange(end) : watch_.await(end); });
  if (result == -ECANCELED) return interrupt();
  if (result != 0 && result != -ETIMEDOUT && result != -EBADF) {
    result = holdCarrier();
  }
  if (result != -ETIMEDOUT) return result;
  ending_ = -EAGAIN;  // The event may have been waiting for a busy poller.
  return 0;
}

void BlockedCall::waitForChanges() noexcept {
  if (changes_) return;
  changes_.emplace(systemCall(SYS_epoll_create1, EPOLL_CLOEXEC));
  epoll_event event{.events = events() | EPOLLET, .data = {}};
  if (systemCall(SYS_epoll_ctl, changes_->get(), EPOLL_CTL_ADD, descriptor_, &event) != 0) {
    changes_.reset();
  }
}

long BlockedCall::takeTurn() noexcept {
  const long result =
      waitWithGrace(deadline_, [this](Deadline end) { return watch_.takeTurn(direction_, end); });
  if (result == -ECANCELED) return interrupt();
  return result == -ETIMEDOUT ? -EAGAIN : result;
}

long BlockedCall::awaitChange(Deadline deadline) noexcept {
  const long result = watch_.awaitThrough(changes_->get(), deadline);
  epoll_event event{};
  systemCall(SYS_epoll_pwait, changes_->get(), &event, 1, 0, nullptr, 0);
  return result;
}

// The kernel has no room for another watch.
long BlockedCall::holdCarrier() noexcept {
  pollfd entry{descriptor_, static_cast<short>(events()), 0};
  timespec left = timeLeft(deadline_);
  return systemCall(SYS_ppoll, &entry, 1, &left, nullptr, 0) == 0 ? -ETIMEDOUT : 0;
}

}  // namespace weft::hooks
