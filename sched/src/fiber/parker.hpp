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
// The request to cancel shares the word, so `arm` and `markCancelled` cannot miss each other.

#include <atomic>
#include <cstdint>
#include <optional>
#include <weft/cancellation.hpp>
#include <weft/deadline.hpp>

#include "cancel_state.hpp"
#include "dispatch.hpp"
#include "sched/src/base/race_window.hpp"
#include "sched/src/base/sanitizers.hpp"
#include "sched/src/base/wait_reason.hpp"
#include "switch_flags.hpp"

namespace weft::detail {

enum class WaitOutcome : std::uint8_t { notified, timedOut, cancelled };
enum class Cancellable : bool { no, yes };
enum class WaitTicket : std::uint32_t {};

class WEFT_FOR_HOOKS Parker : public FiberHead {
 public:
  /// `id` is the fiber's, or zero for an ordinary thread.
  constexpr explicit Parker(std::uint64_t id) noexcept : FiberHead{id} {}

  /// The calling fiber's, or null on an ordinary thread.
  static Parker* ofCurrentFiber() noexcept { return static_cast<Parker*>(FiberHead::current()); }
  /// The calling fiber's, or else the calling thread's.
  static Parker& current() noexcept;

  /// The first step of a cancellable wait: yields if the time slice has expired, and throws
  /// `Cancelled` if that is due. Returns `current()`.
  static Parker& enterWait();

  // Only the owning thread may call these.

  /// Begins a wait. `awaited` is an address in the object concerned, for dumps.
  WaitTicket arm(WaitReason reason, Cancellable mayCancel, const void* awaited = nullptr) noexcept;
  /// Returns when the armed wait has ended.
  WaitOutcome park(Deadline deadline) noexcept;
  /// Whether the thread's waits let other fibers run. If not, they block the OS thread.
  [[nodiscard]] bool parks() const noexcept { return isFiber() && !flags_.parkingBanned(); }
  /// Call it after `arm` if no other thread needs anything of this wait that is on the stack.
  void allowHibernation() noexcept {
    if (hibernates_) [[unlikely]]
      state_.fetch_or(mayHibernate);
  }
  [[nodiscard]] bool hibernationAllowed() const noexcept {
    return hibernates_ && (state_.load() & mayHibernate);
  }

  [[nodiscard]] CancelState& cancelState() noexcept { return cancelState_; }
  [[nodiscard]] const CancelState& cancelState() const noexcept { return cancelState_; }
  [[nodiscard]] bool cancelledAndExposed() const noexcept {
    return cancelled() && !cancelState_.shielded();
  }
  /// Whether a cancellable wait would throw now.
  [[nodiscard]] bool mustStop() const noexcept {
    return cancelledAndExposed() || cancelState_.outOfTime();
  }
  /// Why, if it would.
  [[nodiscard]] CancelReason stopReason() const noexcept;
  [[noreturn]] void throwCancelled() const;
  /// When a time limit will end the thread's waits, as far as that is known.
  [[nodiscard]] Deadline deadline() noexcept;
  /// How the last wait ended.
  [[nodiscard]] WaitOutcome outcome() const noexcept;

  /// `SwitchFlags` says who may use them.
  [[nodiscard]] SwitchFlags& flags() noexcept { return flags_; }
  [[nodiscard]] const SwitchFlags& flags() const noexcept { return flags_; }

  // Any thread may call these. None of them blocks, fails or allocates.

  /// Ends the wait that has this ticket, unless it has ended. After a true, call `deliver`.
  [[nodiscard]] bool claim(WaitTicket ticket) noexcept;
  /// Wakes the thread whose wait the caller has claimed. It may free the parker at once.
  void deliver(Placement placement) noexcept;
  /// Ends the present wait as if its time were up. Returns false if there is none.
  bool timeOut() noexcept;

  // Relaxed: a thread that acts on this goes on to `arm` or `cancelReason`.
  [[nodiscard]] bool cancelled() const noexcept {
    return (state_.load(std::memory_order_relaxed) & cancelMask) != 0;
  }
  [[nodiscard]] std::optional<CancelReason> cancelReason() const noexcept;
  [[nodiscard]] bool waiting() const noexcept { return (state_.load() & open) != 0; }
  [[nodiscard]] WaitReason waitReason() const noexcept { return reason_.load(); }
  [[nodiscard]] const void* awaited() const noexcept { return awaited_.load(); }
  /// Whether the thread has promised that no other thread touches its stack during a wait.
  [[nodiscard]] bool hibernates() const noexcept { return hibernates_; }

  [[nodiscard]] std::uint64_t id() const noexcept { return number; }
  /// The calling fiber's id, or `idOfOsThread`.
  [[nodiscard]] static std::uint64_t idOfCaller() noexcept;
  /// Null for an ordinary thread.
  [[nodiscard]] Fiber* fiber() noexcept;

  enum class Rest : bool { keepsStack, mayHibernate };
  /// Keeps a parked fiber from being queued until `allowResume`, as if its context had yet to be
  /// saved. Returns nothing, and does nothing, unless the fiber is parked and unclaimed.
  [[nodiscard]] std::optional<Rest> blockResume() noexcept;
  void allowResume() noexcept;

  /// For the carrier, once it has saved the fiber's context. Returns true if the wait is already
  /// over, and then the caller must queue the fiber.
  [[nodiscard]] bool publishParked() noexcept {
    raceWindow();
    return (state_.fetch_add(parked) & delivered) != 0;
  }

 protected:
  enum class Marked : std::uint8_t { before, now, nowAndClaimed };

  /// Keeps the first reason, and claims a cancellable wait, which the caller must then deliver.
  Marked markCancelled(CancelReason reason) noexcept;
  [[nodiscard]] bool claimTimeout() noexcept;
  /// Call it only before the fiber starts.
  void setHibernates(bool promised) noexcept { hibernates_ = promised; }

 private:
  friend struct DebuggerLayout;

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

  [[nodiscard]] bool isFiber() const noexcept { return number != 0; }
  void blockThread(Deadline deadline) noexcept;

  SwitchFlags flags_;
  std::atomic<std::uint32_t> state_{0};
  // The owner writes these two, for dumps.
  std::atomic<WaitReason> reason_{WaitReason::sleep};
  bool hibernates_ = false;
  std::atomic<const void*> awaited_{nullptr};
  CancelState cancelState_;
};

inline bool Parker::claim(WaitTicket ticket) noexcept {
  std::uint32_t state = state_.load();
  while ((state & (ticketMask | open)) == (static_cast<std::uint32_t>(ticket) | open)) {
    if (state_.compare_exchange_weak(state, closed(state, WaitOutcome::notified))) return true;
  }
  return false;
}

}  // namespace weft::detail
