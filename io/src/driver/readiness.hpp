#pragma once

// What the pollers have heard of one socket, and who waits to hear more.
//
// The sets are edge-triggered, so each direction counts its edges. A caller reads the count, makes
// its call, and on EAGAIN waits only while the count is unchanged.
//
// An ordinary edge wakes one waiter. That one may leave more behind, for which no edge will come,
// so unless it waits again it must wake the next with `passOn`.
//
// A poller may hold an event for a socket that another thread has just closed. So these records are
// reused but never freed, and the worst that a late event does is to make some call try once more.

#include <array>
#include <atomic>
#include <memory>
#include <weft/deadline.hpp>

#include "sched/src/base/adaptive_lock.hpp"

namespace weft::detail {

class Wakeups;

enum class Direction : std::uint8_t { read, write };

/// Waits for a socket's next read edge without a thread. Neither step may run user code.
class ReadObserver {
 public:
  /// Called under the lock that `Readiness::forgetObserver` takes. If it returns false, the
  /// observer is not touched again.
  virtual bool claimStart() noexcept = 0;
  /// Follows a true `claimStart`, outside the lock. The observer must live until then.
  virtual void allowStart() noexcept = 0;

 protected:
  ~ReadObserver() = default;
};

class Readiness {
 public:
  struct Recycle {
    void operator()(Readiness* readiness) const noexcept;
  };
  using Handle = std::unique_ptr<Readiness, Recycle>;

  static Handle make();

  [[nodiscard]] std::uint64_t edges(Direction direction) noexcept {
    return side(direction).edges.load();
  }

  /// Whether a read that did not fill its buffer has emptied the socket. After urgent data, the end
  /// of the stream or an error, more may be waiting with no edge to come.
  [[nodiscard]] bool shortReadDrains() const noexcept { return !sawUnusual_.load(); }

  /// Parks while the count is `seen`. False if the time is up. Throws `Cancelled`.
  bool wait(Direction direction, std::uint64_t seen, Deadline deadline);

  /// Has the observer told of the next read edge. False, and does nothing, if their count is no
  /// longer `seen`. There is one observer at most, which must be forgotten before it is destroyed.
  bool observe(std::uint64_t seen, ReadObserver& observer) noexcept;
  void forgetObserver() noexcept;

  /// Wakes the next waiter, if there is one.
  void passOn(Direction direction) noexcept;

  /// Takes epoll's event bits. Returns whether it woke a thread.
  bool notify(std::uint32_t events) noexcept;

 private:
  struct Side {
    std::atomic<std::uint64_t> edges{1};  // Written under the lock.
    std::atomic<bool> othersWait{false};  // Whether the last wake-up left any waiters. Likewise.
    WaitQueue waiters;
  };

  static void wakeOne(Side& side, Wakeups& wakeups) noexcept;
  Side& side(Direction direction) noexcept { return sides_[static_cast<std::size_t>(direction)]; }

  AdaptiveLock lock_;
  std::atomic<bool> sawUnusual_{false};  // Set before the count moves, cleared on reuse.
  std::array<Side, 2> sides_;
  ReadObserver* observer_ WEFT_GUARDED_BY(lock_) = nullptr;
  Readiness* nextSpare_ = nullptr;
};

}  // namespace weft::detail
