#pragma once

#include <cstdint>
#include <weft/with_timeout.hpp>

#include "sched/src/base/assert.hpp"
#include "sched/src/base/for_hooks.hpp"

namespace weft::detail {

/// What decides whether a cancellation reaches a thread's waits: its `Uncancellable` guards and its
/// innermost `withTimeout`. Only that thread may use it. The request to cancel, which comes from
/// other threads, is in the `Parker`.
class WEFT_FOR_HOOKS CancelState {
 public:
  /// Whether the thread is under an `Uncancellable` guard, or unwinding.
  [[nodiscard]] bool shielded() const noexcept;
  void raiseShield() noexcept { ++shields_; }
  void lowerShield() noexcept {
    WEFT_ASSERT(shields_ != 0);
    --shields_;
  }

  [[nodiscard]] bool hasTimeLimit() const noexcept { return limit_ != nullptr; }
  /// Whether the innermost `withTimeout` is in force and has expired.
  [[nodiscard]] bool outOfTime() const noexcept { return limit_ && limitHasExpired(); }
  /// Whether the thread has seen the innermost `withTimeout` expire, even if it is unwinding now.
  [[nodiscard]] bool sawLimitExpire() const noexcept { return limit_ && limit_->expired_; }
  /// The deadline of the innermost `withTimeout`, or never if none is in force.
  [[nodiscard]] Deadline limitDeadline() const noexcept;
  /// How many limits have expired and been left. It wraps, and serves to tell one from the next.
  [[nodiscard]] std::uint16_t endedLimits() const noexcept { return endedLimits_; }
  /// For a destructor that has cancelled work, and cannot throw to say that a time limit made it.
  void noteLostWork() noexcept {
    if (outOfTime()) limit_->lostWork_ = true;
  }

  /// Records whether the wait that the thread is arming comes under its time limit.
  void beginWait(bool cancellable) noexcept { limited_ = cancellable && limitInForce(); }
  [[nodiscard]] bool waitIsLimited() const noexcept { return limited_; }
  /// Brings the wait's deadline forward to that of the time limit. Returns whether it did, and then
  /// the caller must call `expireLimit` if the wait times out.
  [[nodiscard]] bool shorten(Deadline& deadline) noexcept {
    return limited_ && shortenToLimit(deadline);
  }
  void expireLimit() noexcept { limit_->expired_ = true; }

  /// `Uncancellable`, inline.
  class Shield {
   public:
    explicit Shield(CancelState& state) noexcept : state_(state) { state_.raiseShield(); }
    ~Shield() { state_.lowerShield(); }
    Shield(const Shield&) = delete;
    Shield& operator=(const Shield&) = delete;

   private:
    CancelState& state_;
  };

  /// Lets cancellation reach the thread again, whatever guards it is under.
  class Unshielded {
   public:
    explicit Unshielded(CancelState& state) noexcept;
    ~Unshielded();
    Unshielded(const Unshielded&) = delete;
    Unshielded& operator=(const Unshielded&) = delete;

   private:
    CancelState& state_;
    std::uint32_t shields_;
    TimeLimit* limit_;
  };

 private:
  friend class TimeLimit;

  [[nodiscard]] TimeLimit* limitInForce() const noexcept;
  [[nodiscard]] bool limitHasExpired() const noexcept;
  bool shortenToLimit(Deadline& deadline) noexcept;

  TimeLimit* limit_ = nullptr;
  std::uint32_t shields_ = 0;
  std::uint16_t endedLimits_ = 0;
  bool limited_ = false;  // The present wait is under `limit_`.
};

}  // namespace weft::detail
