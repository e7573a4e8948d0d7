#pragma once

// A carrier's scheduling state, and the switch between its fibers.
//
// A fiber that parks, yields or ends picks its successor and jumps straight to it. What is left to
// do for the suspended fiber (queueing it, freeing its stack) falls to the successor, because until
// the jump its registers are not saved. Anything slow or deep goes through the carrier's system
// stack instead: polling, stealing, sleeping (see `WorkFinder`) and mapping stacks. That keeps
// fiber stacks shallow.
//
// A switch takes one of two paths:
//
//   fast:  a park or a yield between two fibers whose `SwitchFlags` are zero. The message of the
//          switch names the suspended fiber, and the successor only publishes or queues it.
//   slow:  all else. The message names the core, where `suspended_` and `reason_` say what to do.
//
// A fiber that ends just before a new one hands its stack over, and there is no switch at all.

#include <csignal>

#include "core_shared.hpp"
#include "sched/src/fiber/stack_assigner.hpp"
#include "scheduling_policy.hpp"
#include "work_finder.hpp"

namespace weft::detail {

/// Only the carrier's own thread may use a `Core`. Others hold its `CoreShared`.
class Core final : public CoreShared {
 public:
  /// The carrier's last spin on a lock, which sets the length of its next one.
  struct LastSpin {
    RealTime ended;
    std::chrono::nanoseconds length{};
    int firstPause = 1;
    int failures = 0;  ///< In a row.
    int toSkip = 0;
  };

  Core(Scheduler& scheduler, std::size_t index, Carrier& carrier, CarrierIo& io);

  /// Null unless the calling thread is a carrier. A fiber must be in a `CriticalSection` for as
  /// long as it uses the result.
  static Core* current() noexcept {
    WEFT_ASSERT(CriticalSection::staysPut());
    return static_cast<Core*>(CarrierHead::current());
  }
  /// The core of a fiber that is running on the calling thread.
  static Core& of(const Fiber& running) noexcept {
    WEFT_ASSERT(running.core() == current());
    return static_cast<Core&>(*running.core());
  }
  /// Makes the calling thread an ordinary one for good. For `exit` and for the child of a fork.
  static void abandonThread() noexcept;

  // The carrier's thread calls these, in this order. Only a spare's `run` returns, when it retires,
  // and may then be called again.

  void attachThread() noexcept;
  void run() noexcept;
  void detachThread() noexcept;

  // The running fiber calls these. When one returns, the fiber may be on another carrier.

  void park() noexcept;
  void suspend(SuspendReason reason) noexcept;
  void yield() noexcept;
  void endSlice() noexcept;
  void preempt() noexcept;
  void callOnSystemStack(void (*call)(void*) noexcept, void* data) noexcept;

  // These do not switch.

  /// Null while the carrier is on its system stack.
  [[nodiscard]] Fiber* running() const noexcept {
    return static_cast<Fiber*>(runningFiber.load(std::memory_order_relaxed));
  }
  /// The policy that drives this carrier, or null if real time does.
  [[nodiscard]] SchedulingPolicy* policy() const noexcept;
  [[nodiscard]] LastSpin& lastSpin() noexcept { return lastSpin_; }
  /// Queues a fiber that has just been made, with no account, to run ahead of older work.
  void pushSpawned(Fiber& fiber) noexcept;
  void push(Fiber& fiber, Placement placement) noexcept;

 private:
  friend class WorkFinder;

  // A busy carrier polls its I/O after this many switches, and after each tick.
  static constexpr int switchesPerPoll = 64;

  [[nodiscard]] bool isCurrent() const noexcept { return this == current(); }
  [[noreturn]] static void fiberMain(SwitchResult result) noexcept;
  [[noreturn]] static void runFibers() noexcept;

  // Leaving a fiber.
  [[nodiscard]] bool maintenanceDue() noexcept;
  [[nodiscard]] bool mayTakeFastPath(const Fiber& self) noexcept;
  void beginSlice(bool mayHavePolicy = true) noexcept;
  Fiber* pickNext(bool mayHavePolicy = true) noexcept;
  void switchFast(Fiber& self, Fiber& next, SuspendReason reason) noexcept;
  void switchSlow(Fiber* next, SuspendReason reason) noexcept;
  void suspendWithOwnMask(SuspendReason reason) noexcept;
  void pickAndSwitch(SuspendReason reason) noexcept;
  void yieldSlow() noexcept;
  Fiber& endRunning() noexcept;
  SwitchResult jumpTo(Fiber* fiber, Context& from, SuspendReason reason) noexcept;

  // Arriving in the next one.
  static inline void finishSwitch(Fiber& self, SwitchResult result) noexcept;
  void finishSlowSwitch(Fiber* self, void* stackPointer) noexcept;
  inline void markSuspended(Fiber& fiber) noexcept;
  Stack& takeStack(Fiber& ended) noexcept;
  [[nodiscard]] bool keepsSpare(const Fiber& fiber) const noexcept;
  void reclaim(Fiber& ended) noexcept;

  // Making a queued fiber ready to be switched to.
  bool prepareQuickly(Fiber& fiber) noexcept;
  bool prepare(Fiber& fiber) noexcept;
  bool prepareTenantFiber(Fiber& fiber) noexcept;
  void migrateHere(Fiber& fiber) noexcept;
  void adopt(Fiber& fiber) noexcept;
  void assignStack(Fiber& fiber, Stack& stack) noexcept;
  void giveStack(Fiber& fiber, Stack& stack) noexcept;

  // Telling idle carriers of work.
  void notifyWorkAvailable() noexcept;
  void offerWork() noexcept;

  [[nodiscard]] bool preemptsEarly() noexcept;

  alignas(cacheLine) Fiber* chosen_ = nullptr;  // Taken from the queue, and not yet running.
  Fiber* suspended_ = nullptr;                  // Switched away from, and not yet dealt with.
  SuspendReason reason_ = SuspendReason::park;

  int switchesUntilPoll_ = switchesPerPoll;
  ContextSwitcher switcher_;

  void (*systemCall_)(void*) noexcept = nullptr;
  void* systemCallData_ = nullptr;
  Context systemContext_;
  LastSpin lastSpin_;
  StackAssigner stacks_;
  WorkFinder finder_{*this};
};

}  // namespace weft::detail
