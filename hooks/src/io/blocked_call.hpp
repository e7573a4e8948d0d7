#pragma once

#include <fcntl.h>

#include "hooks/src/base/hook.hpp"
#include "hooks/src/base/interruption.hpp"
#include "io/internal/hooks_api.hpp"

namespace weft::hooks {

/// The value of a socket's integer option, or the negated error number.
long socketOption(int socket, int option) noexcept;

/// A socket call of a cancelled thread fails even if it would not wait.
inline bool interruptsSocketCall(int descriptor) noexcept {
  return interruptionIsDue() && socketOption(descriptor, SO_TYPE) >= 0;
}

/// The waits of one call on a descriptor, after a try that could not wait has said EAGAIN.
class BlockedCall {
 public:
  enum class Kind : bool { other, socket };

  /// Reads O_NONBLOCK, and a socket's SO_RCVTIMEO or SO_SNDTIMEO.
  BlockedCall(int descriptor, Direction direction, Kind kind) noexcept;

  [[nodiscard]] long statusFlags() const noexcept { return statusFlags_; }
  [[nodiscard]] bool blocks() const noexcept { return !(statusFlags_ & O_NONBLOCK); }
  /// The result of a call that does not block, given that of its first try. The descriptor may have
  /// been closed since that try.
  [[nodiscard]] long resultWithoutWait(long tried) const noexcept {
    return tried < 0 && statusFlags_ < 0 ? statusFlags_ : tried;
  }
  [[nodiscard]] Deadline deadline() const noexcept { return deadline_; }

  /// Returns 0 when the call should be tried again. Otherwise it is to fail: with -EAGAIN if it
  /// must not wait or its time is up, what `interrupt` gives, -EBADF, or -ESHUTDOWN if reading has
  /// been shut down.
  long wait() noexcept;

  /// For a call that wants more than would make the descriptor ready. From now on `wait` returns
  /// only when something new has happened.
  void waitForChanges() noexcept;

  template <class Call>
  long callOnPool(Call call) noexcept {
    return callThatMayWaitLong([&] { return watch_.closed() ? -EBADF : call(); });
  }

  /// For a call that has no form that never waits. When the descriptor is ready a pool thread makes
  /// it, since some other thread or process may yet get there first.
  template <class Call>
  long handOver(Call call) noexcept {
    for (;;) {
      if (ready()) {
        if (const long refused = takeTurn()) return refused;
        const std::optional result = ready() ? std::optional(callOnPool(call)) : std::nullopt;
        watch_.endTurn(direction_);
        if (result) return *result;
      }
      if (const long failed = wait(); failed != 0 && failed != -ESHUTDOWN) return failed;
    }
  }

 private:
  [[nodiscard]] std::uint32_t events() const noexcept {
    return direction_ == Direction::read ? POLLIN : POLLOUT;
  }
  [[nodiscard]] bool ready() const noexcept { return eventsNow(descriptor_, events()) != 0; }
  long takeTurn() noexcept;
  long awaitChange(Deadline deadline) noexcept;
  long holdCarrier() noexcept;

  int descriptor_;
  Direction direction_;
  Kind kind_;
  long statusFlags_;
  bool woken_ = false;
  long ending_ = 0;  // What the next wait returns, after one last try.
  Deadline deadline_;
  DescriptorWatch watch_;
  std::optional<Descriptor> changes_;  // An edge-triggered epoll set of its own.
};

/// Goes on with a socket call whose first try gave `result`.
template <class Try>
long finishWhenReady(int socket, Direction direction, long result, Try again) noexcept {
  if (result != -EAGAIN) return result;
  BlockedCall blocked(socket, direction, BlockedCall::Kind::socket);
  while (result == -EAGAIN) {
    if (const long failed = blocked.wait()) return failed;
    result = again();
  }
  return result;
}

}  // namespace weft::hooks
