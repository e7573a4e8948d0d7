#pragma once

// An OS thread that runs fibers.
//
// A fiber that parks, yields or ends picks its successor and jumps straight to it. What is left to
// do for the departed fiber (queueing it, freeing its stack) falls to the successor, because until
// the jump its registers are not saved. Anything slow or deep goes through the carrier's own
// context instead: polling, stealing, sleeping, mapping stacks and the migration check. That keeps
// fiber stacks shallow, and free of the thread-local addresses that libc leaves behind.

#include <atomic>
#include <csignal>

#include "carrier_io.hpp"
#include "run_log.hpp"
#include "sched/src/base/counter.hpp"
#include "sched/src/context/context.hpp"
#include "sched/src/context/thread_local_ranges.hpp"
#include "sched/src/queue/run_queue.hpp"
#include "sched/src/stack/stack_cache.hpp"

namespace weft::detail {

class Scheduler;

class alignas(cacheLine) Carrier : public CarrierHead {
 public:
  /// What the carrier and the monitor tell each other. Relaxed order will do, but for
  /// `maintenanceDue`, which also carries the order to stop. The monitor has a fence after `rapid`.
  struct Pulse {
    Counter switches;
    Counter slices;
    // The time as in a stack's suspendSeq. The monitor writes it, and the carrier when it gets up.
    std::atomic<std::uint64_t> time{0};
    std::atomic<RealTime> stuckSince{};       // The monitor's.
    std::atomic<bool> maintenanceDue{false};  // Set by the monitor, cleared by the carrier.
    std::atomic<bool> rapid{false};  // The monitor's: its fibers run for microseconds at a time.
    // Set by a thief whose loot was not worth the trouble, and counted down by the monitor.
    std::atomic<std::uint8_t> ticksOfKeeping{0};
    std::atomic<bool> stuck{false};  // The monitor's: one fiber will not let go.
  };

  struct Counters {
    Counter starts;
    Counter ends;
    Counter untrimmed;  // Stacks for which `awaitsTrim` was set, less those that ended with it.
    Counter steals;
    Counter migrations;
    Counter refusedMigrations;
  };

  /// For `Mutex`.
  struct LastSpin {
    RealTime ended;
    std::chrono::nanoseconds length{};
    int firstPause = 1;
  };

  Carrier(Scheduler& scheduler, std::size_t index, CarrierIo& io);

  /// Null on any other thread.
  static Carrier* current() noexcept { return static_cast<Carrier*>(CarrierHead::current()); }
  /// Makes the calling thread an ordinary one for good. For `exit` and for the child of a fork.
  static void abandonThread() noexcept;

  /// The thread's body.
  [[noreturn]] void run() noexcept;
  /// Where every fiber begins.
  [[noreturn]] static void fiberMain() noexcept;

  // For the running fiber. After one that may switch, it may be on another carrier.

  void park() noexcept;
  void suspend(SuspendReason departure) noexcept;
  WEFT_FOR_HOOKS void yield() noexcept;

  /// Gives it a signal mask that goes with it, and does not stay with the carrier.
  WEFT_FOR_HOOKS void setOwnSignalMask(const sigset_t& mask) noexcept;

  void giveWayIfDue() noexcept {
    if (sliceExpired.load(std::memory_order_relaxed)) [[unlikely]]
      giveWay();
  }

  static void yieldIfSliceExpired() noexcept {
    if (Carrier* here = current(); here && here->running()) here->giveWayIfDue();
  }

  /// Calls `errand` on the carrier's own stack if the caller is a fiber, and directly otherwise.
  template <class Errand>
  static void runOnSystemStack(Errand errand) noexcept {
    runErrand([](void* data) noexcept { (*static_cast<Errand*>(data))(); }, &errand);
  }

  [[nodiscard]] int uncaughtExceptions() const noexcept { return switcher_.uncaughtExceptions(); }
  [[nodiscard]] bool hasRunnable() const noexcept;

  // For this thread.

  [[nodiscard]] Fiber* running() const noexcept {
    return static_cast<Fiber*>(runningFiber.load(std::memory_order_relaxed));
  }
  void countStart() noexcept {
    if (keepsBooks) counters_.starts.add();
  }
  [[nodiscard]] LastSpin& lastSpin() noexcept { return lastSpin_; }
  void pushNew(Fiber& fiber) noexcept;
  void push(Fiber& fiber, Placement placement) noexcept;

  // For any thread.

  [[nodiscard]] Scheduler& scheduler() const noexcept { return scheduler_; }
  [[nodiscard]] std::size_t index() const noexcept { return index_; }
  [[nodiscard]] CarrierIo& io() const noexcept { return io_; }
  [[nodiscard]] RunQueue& queue() noexcept { return queue_; }
  [[nodiscard]] Pulse& pulse() noexcept { return pulse_; }
  /// From the one until the other, each switch makes every check. They nest.
  void forbidQuickSwitches() noexcept { quickToken_.fetch_add(tokenStep); }
  void allowQuickSwitches() noexcept { quickToken_.fetch_sub(tokenStep); }
  /// It may end at any time.
  [[nodiscard]] Fiber* peekRunning() const noexcept {
    return static_cast<Fiber*>(runningFiber.load());
  }
  [[nodiscard]] RunLog& turns() noexcept { return turns_; }
  void setTime(RealTime now) noexcept;
  /// Zero until its thread has begun.
  [[nodiscard]] pid_t osThread() const noexcept { return osThread_.load(); }
  /// For one whose `osThread` is not zero.
  [[nodiscard]] clockid_t cpuClock() const noexcept { return cpuClock_; }
  [[nodiscard]] std::chrono::nanoseconds cpuTime() const noexcept;
  /// Whether its thread is on a CPU or waits for one. Empty if /proc cannot be read.
  [[nodiscard]] std::optional<bool> wantsCpu() const noexcept;
  [[nodiscard]] const Counters& counters() const noexcept { return counters_; }
  [[nodiscard]] bool stuck() const noexcept { return pulse_.stuck.load(std::memory_order_relaxed); }
  /// Zero unless it is stuck.
  [[nodiscard]] std::chrono::nanoseconds heldFor() const noexcept {
    const RealTime since = stuck() ? pulse_.stuckSince.load() : RealTime::max();
    return std::max(RealClock::now(), since) - since;
  }
  /// Whether it runs the fibers of a test under the test clock.
  [[nodiscard]] bool simulating() const noexcept;
  /// Whether an idle carrier should come for some of its fibers.
  [[nodiscard]] bool hasWorkToShare() const noexcept;
  /// Queues a fiber that may not run elsewhere.
  void sendTied(Fiber& fiber) noexcept;

 private:
  friend struct DebuggerLayout;

  using ErrandFunction = void (*)(void*) noexcept;

  // A busy carrier flushes and polls after this many switches, and after each tick.
  static constexpr int switchesPerPoll = 64;

  static constexpr std::uint16_t tokenStep = 2048;  // Above any carrier's own token.

  // carrier.cpp: switching.
  static void runErrand(ErrandFunction errand, void* data) noexcept;
  /// `running`, where that is not null.
  [[nodiscard]] Fiber& runner() const noexcept {
    return static_cast<Fiber&>(*runningFiber.load(std::memory_order_relaxed));
  }
  [[nodiscard]] bool maintenanceDue() noexcept;
  WEFT_FOR_HOOKS void giveWay() noexcept;
  void suspendWithOwnMask(SuspendReason departure) noexcept;
  void beginSlice(bool maySimulate = true) noexcept;
  [[nodiscard]] bool maySwitchQuickly(const Fiber& self) noexcept;
  void switchQuickly(Fiber& self, Fiber& next, SuspendReason departure) noexcept;
  void leaveFor(Fiber* next, SuspendReason departure) noexcept;
  void yieldSlowly() noexcept;
  Fiber* pickNext(bool maySimulate = true) noexcept;
  SwitchResult switchTo(Fiber* fiber, Context& from, SuspendReason departure) noexcept;
  static inline void arrive(Fiber& fiber, SwitchResult baton) noexcept;
  void arriveSlowly(Fiber* fiber) noexcept;
  inline void putToRest(Fiber& departed) noexcept;

  // carrier_stacks.cpp
  bool admitQuickly(Fiber& fiber) noexcept;
  bool admit(Fiber& fiber) noexcept;
  bool admitSeated(Fiber& fiber) noexcept;
  bool migrateHere(Fiber& fiber) noexcept;
  void clearStaleWords(const Fiber& fiber, Stack& stack) noexcept;
  void giveStack(Fiber& fiber, Stack& stack) noexcept;
  void noteFirstRest(Stack& stack) noexcept;
  void bury(Fiber& fiber) noexcept;

  // carrier_queueing.cpp
  void notifyWorkAvailable() noexcept;
  void offerWork() noexcept;
  [[nodiscard]] bool keepsItsWork() const noexcept;

  // carrier_loop.cpp: finding work.
  void attachThread(const void* firstFrame) noexcept;
  Fiber& findWork() noexcept;
  Fiber* pickAmongTenantsAndOthers() noexcept;
  void chargeAndRelease(bool gaveWay) noexcept;
  void maintenance() noexcept;
  Carrier& nextVictim() noexcept;
  void balance() noexcept;
  [[nodiscard]] bool mustStayUp() const noexcept;
  void waitForWork() noexcept;
  bool search() noexcept;
  bool stealFrom(Carrier& victim) noexcept;
  void sleep() noexcept;

  Pulse pulse_;
  Scheduler& scheduler_;
  CarrierIo& io_;
  std::size_t index_;

  std::atomic<pid_t> osThread_{0};  // Set once, by the carrier.
  std::atomic<clockid_t> cpuClock_{};

  alignas(cacheLine) Fiber* chosen_ = nullptr;  // Taken from the queue, and not yet running.
  Fiber* departed_ = nullptr;                   // Switched away from, and not yet dealt with.
  SuspendReason departure_ = SuspendReason::park;
  // One more than the index, unless quick switches are forbidden. Between two fibers that carry it,
  // a switch has no guard, account, pin, signal mask, clock or sanitizer to think of.
  std::atomic<std::uint16_t> quickToken_;
  bool alone_;
  bool checksMigration_;
  bool hasFibersMask_ = false;
  int switchesUntilPoll_ = switchesPerPoll;
  std::size_t lastVictim_;
  const void* lastBody_ = nullptr;
  unsigned briefRuns_ = 0;
  struct Theft {
    Carrier* victim = nullptr;
    RealTime paysOffAt;
  } lastTheft_;
  // While tenants and other fibers both want this carrier, each side gets half of it.
  std::chrono::nanoseconds tenantsLead_{0};
  std::optional<RealTime> othersSince_;
  ErrandFunction errand_ = nullptr;
  void* errandData_ = nullptr;
  ContextSwitcher switcher_;
  Context ownContext_;
  std::span<std::byte> ownStack_;
  LastSpin lastSpin_;
  Counters counters_;
  RunLog turns_;
  StackCache stacks_;
  RunQueue queue_;
  ThreadLocalRanges threadLocals_;
  std::vector<std::byte> signalStack_;
};

}  // namespace weft::detail
