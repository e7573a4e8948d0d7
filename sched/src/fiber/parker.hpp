#pragma once

// The one primitive under every wait, for fibers and ordinary threads alike.
//
//   waiter:  arm -> make itself known (a queue, a timer) -> park
//   waker:   claim -> hand over the item or permit, unlock -> deliver
//
// `claim` is a compare-and-swap on `open`, so exactly one of notify, timeout and cancel wins. The
// waiter cannot return before `deliver`, which is the waker's last touch of anything the waiter
// knows: the waiter may free the latch or channel at once.
//
// A fiber must not be queued before its registers are saved. So `parked` is set by whatever runs
// next on its carrier, `delivered` is set by the waker, and the one that comes second queues it.
//
// A waiter that timed out may wait again (for a lock) while its old record is still in a queue.
// Each wait therefore has a ticket, and a claim with an old ticket fails.
//
// The cancellation reason shares the word, so `arm` and `cancel` cannot miss each other.

#include <atomic>
#include <cstdint>
#include <optional>
#include <utility>
#include <weft/cancellation.hpp>
#include <weft/deadline.hpp>
#include <weft/pinned.hpp>
#include <weft/with_timeout.hpp>

#include "sched/src/base/for_hooks.hpp"
#include "sched/src/base/race_window.hpp"
#include "sched/src/base/sanitizers.hpp"

namespace weft::detail {

enum class WaitReason : std::uint8_t {
  sleep,
  join,
  executor,
  mutex,  ///< What it awaits is a word with the id of its holder.
  standardMutex,
  condition,
  semaphore,
  latch,
  send,
  receive,
  select,
  waitGroup,
  barrier,
  promise,
  socket,
  batch,
  descriptor,
  file,
  futex,
  once,
  blocking,
};
inline constexpr std::size_t waitReasonCount = static_cast<std::size_t>(WaitReason::blocking) + 1;

/// What is waited for, in words.
const char* toString(WaitReason reason) noexcept;

enum class WaitOutcome : std::uint8_t { notified, timedOut, cancelled };
enum class Cancellable : bool { no, yes };
enum class WaitTicket : std::uint32_t {};

/// Where a woken fiber goes in its waker's carrier.
enum class Placement : bool { next, last };

class Fiber;

class WEFT_FOR_HOOKS Parker {
 public:
  constexpr explicit Parker(bool isFiber) noexcept : isFiber_(isFiber) {}

  /// The calling fiber's, or else the calling thread's.
  static Parker& current() noexcept;

  /// The first step of a cancellable wait: gives way if the time slice is used up, and throws
  /// `Cancelled` if that is due. Returns `current()`.
  static Parker& enterWait();

  // For the owner.
  /// `awaited` is an address in the object concerned, for dumps.
  WaitTicket arm(WaitReason reason, Cancellable mayCancel, const void* awaited = nullptr) noexcept;
  WaitOutcome park(Deadline deadline) noexcept;
  /// Whether its waits let other fibers run. If not, they block the OS thread.
  [[nodiscard]] bool parks() const noexcept { return isFiber_ && parkingBans_ == 0; }
  /// Whether it has promised that no other thread touches its stack during a wait.
  [[nodiscard]] bool hibernates() const noexcept { return hibernates_; }
  /// After `arm`, for a wait of which no other thread needs anything that is on the stack.
  void allowHibernation() noexcept {
    if (hibernates_) [[unlikely]]
      state_.fetch_or(mayHibernate);
  }
  void banParking() noexcept {
    ++parkingBans_;
    quickOn_ = 0;
  }
  void liftParkingBan() noexcept {
    if (parkingBans_ != 0) --parkingBans_;
  }
  /// Whether it is under an `Uncancellable` guard, or unwinding.
  [[nodiscard]] bool shielded() const noexcept {
    return shields_ != 0 || uncaughtExceptions() != 0;
  }
  /// Whether a wait would throw now.
  [[nodiscard]] bool mustStop() const noexcept {
    return cancelledAndExposed() || (limit_ && outOfTime());
  }
  [[nodiscard]] bool hasTimeLimit() const noexcept { return limit_ != nullptr; }
  /// Whether the innermost `withTimeout` is in force and has expired.
  [[nodiscard]] bool outOfTime() const noexcept;
  /// For a destructor that has cancelled work, and cannot throw to say that a time limit made it.
  void noteLostWork() noexcept {
    if (outOfTime()) limit_->lostWork_ = true;
  }
  [[noreturn]] void throwCancelled() const;

  // For any thread. None of these blocks, fails or allocates.
  [[nodiscard]] bool claim(WaitTicket ticket) noexcept;
  void deliver(Placement placement) noexcept;

  // Relaxed: a thread that acts on this goes on to `arm` or `cancelReason`.
  [[nodiscard]] bool cancelled() const noexcept {
    return (state_.load(std::memory_order_relaxed) & cancelMask) != 0;
  }
  [[nodiscard]] std::optional<CancelReason> cancelReason() const noexcept;
  [[nodiscard]] bool waiting() const noexcept { return (state_.load() & open) != 0; }

  [[nodiscard]] WaitReason waitReason() const noexcept { return reason_.load(); }
  [[nodiscard]] const void* awaited() const noexcept { return awaited_.load(); }

  enum class Rest : bool { keepsStack, mayHibernate };
  /// Keeps a parked fiber from being queued until `allowResume`, as if its context had yet to be
  /// saved. Empty unless it is parked and unclaimed.
  [[nodiscard]] std::optional<Rest> hold() noexcept;
  void allowResume() noexcept;

  /// Ends the present wait as if its time were up. False if there is none.
  bool timeOut() noexcept;

  [[nodiscard]] Fiber* fiber() noexcept;

  /// `Uncancellable`, inline.
  class Shield {
   public:
    explicit Shield(Parker& self) noexcept : self_(self) { ++self_.shields_; }
    ~Shield() { --self_.shields_; }
    Shield(const Shield&) = delete;
    Shield& operator=(const Shield&) = delete;

   private:
    Parker& self_;
  };

  /// Lets cancellation reach the calling thread again, whatever guards it is under.
  class Unshielded {
   public:
    Unshielded() noexcept
        : self_(current()), shields_(std::exchange(self_.shields_, 0)), limit_(self_.limit_) {
      if (shields_ != 0) self_.limit_ = nullptr;
    }
    ~Unshielded() {
      self_.shields_ = shields_;
      self_.limit_ = limit_;
    }
    Unshielded(const Unshielded&) = delete;
    Unshielded& operator=(const Unshielded&) = delete;

   private:
    Parker& self_;
    std::uint16_t shields_;
    TimeLimit* limit_;
  };

 protected:
  enum class Marked : std::uint8_t { before, now, nowAndClaimed };

  /// Keeps the first reason, and claims a cancellable wait, which the caller must then deliver.
  Marked markCancelled(CancelReason reason) noexcept;
  [[nodiscard]] bool claimTimeout() noexcept;
  /// Before it starts.
  void setHibernates(bool promised) noexcept { hibernates_ = promised; }
  [[nodiscard]] bool pinned() const noexcept { return pins_ != 0; }

  /// After the fiber's context is saved. True if the wait is over already: the caller queues it.
  [[nodiscard]] bool publishParked() noexcept {
    raceWindow();
    return (state_.fetch_add(parked) & delivered) != 0;
  }

 private:
  friend struct DebuggerLayout;
  friend class TimeLimit;
  friend class weft::Pinned;
  friend class weft::Uncancellable;

  enum Bits : std::uint32_t {
    open = 1U << 0,
    cancellable = 1U << 1,
    parked = 1U << 2,
    delivered = 1U << 3,
    outcomeShift = 4,
    outcomeMask = 3U << outcomeShift,
    cancelShift = 6,  // A CancelReason plus one.
    cancelMask = 7U << cancelShift,
    blocksThread = 1U << 9,
    mayHibernate = 1U << 10,  // Nothing of the wait is on the stack.
    ticketStep = 1U << 11,
    ticketMask = ~(ticketStep - 1),
  };

  static constexpr std::uint32_t closed(std::uint32_t state, WaitOutcome outcome) noexcept {
    return (state & ~open) | static_cast<std::uint32_t>(outcome) << outcomeShift;
  }

  [[nodiscard]] int uncaughtExceptions() const noexcept;

  [[nodiscard]] bool cancelledAndExposed() const noexcept { return cancelled() && !shielded(); }
  [[nodiscard]] TimeLimit* limitInForce() const noexcept;
  WaitOutcome parkUntil(Deadline deadline) noexcept;
  [[nodiscard]] WaitOutcome outcome() const noexcept;
  void parkFiber(Deadline deadline) noexcept;
  void parkThread(Deadline deadline) noexcept;

  std::atomic<std::uint32_t> state_{0};
  std::atomic<WaitReason> reason_{WaitReason::sleep};  // The owner writes it, for diagnosis.
  bool isFiber_;
  bool hibernates_ = false;
  // The owner's.
  bool limited_ = false;  // The present wait is under `limit_`.
  std::atomic<const void*> awaited_{nullptr};
  TimeLimit* limit_ = nullptr;
  std::uint16_t shields_ = 0;
  std::uint16_t parkingBans_ = 0;
  std::uint16_t pins_ = 0;

 protected:
  // For whoever has the fiber. Zero, or the token of the carrier that may switch from it and to it
  // with no further checks: see `Carrier::quickToken_`. Whatever needs a check clears it.
  std::uint16_t quickOn_ = 0;
};

inline bool Parker::claim(WaitTicket ticket) noexcept {
  std::uint32_t state = state_.load();
  while ((state & (ticketMask | open)) == (static_cast<std::uint32_t>(ticket) | open)) {
    if (state_.compare_exchange_weak(state, closed(state, WaitOutcome::notified))) return true;
  }
  return false;
}

}  // namespace weft::detail
