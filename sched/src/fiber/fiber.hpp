#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <stop_token>
#include <string>

#include "local_values.hpp"
#include "parker.hpp"
#include "sched/src/base/peek.hpp"
#include "sched/src/stack/stack.hpp"
#include "sched/src/time/timer.hpp"

namespace weft::detail {

/// A fiber's name, in place of the one that it started with. gdb expects the text to come first.
struct ThreadLabel {
  std::string text;
  bool isShared;  ///< It is constant and never freed. Otherwise one fiber owns it.
};

class Account;
class CoreShared;

struct StackChoice {
  std::uint32_t size;  // From `StackPool::sizeFor`.
  bool hibernates = false;
};

/// A fiber's place in its life. These are all the transitions:
///
///   created -> running -> ended
///              running -> parked -> runnable -> running
///              running -> runnable
enum class FiberState : std::uint8_t {
  created,   ///< It has never run, and may be queued. It has no stack.
  running,   ///< It is on a carrier.
  parked,    ///< It is suspended in a wait, which may have been claimed.
  runnable,  ///< It is suspended, and queued or about to be.
  ended,     ///< Its body has returned, and its stack is gone.
};

constexpr bool isValidTransition(FiberState from, FiberState to) noexcept {
  using enum FiberState;
  if (to == running) return from == created || from == runnable;
  return to != created && (from == running || (from == parked && to == runnable));
}

/// What the scheduler runs. It has no stack until it first runs, and none after its body returns.
class Fiber : private Timer, public Parker {
 public:
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  /// Null on an ordinary thread.
  static Fiber* current() noexcept { return static_cast<Fiber*>(FiberHead::current()); }

  // Any thread may call these.

  [[nodiscard]] const std::string& name() const noexcept {
    const ThreadLabel* label = label_.load();
    if (!label) [[likely]]
      return name_;
    tsanAcquireIfUninstrumented(const_cast<std::atomic<ThreadLabel*>*>(&label_));
    return label->text;
  }
  static constexpr std::size_t maxNewNameSize = 15;
  /// For `pthread_setname_np`. Throws `std::bad_alloc`.
  void rename(std::string_view name);
  /// Takes null. It does nothing after `rename`.
  void setSharedLabel(ThreadLabel* label) noexcept;
  /// Null unless the fiber belongs to a tenant.
  [[nodiscard]] Account* account() const noexcept { return account_; }
  [[nodiscard]] bool waitHasDeadline() const noexcept { return waitHasDeadline_.load(); }
  [[nodiscard]] bool hasStopToken() const noexcept { return stopSource_.load() != nullptr; }
  /// Whether a quota has cancelled the fiber, and it has computed on for a whole slice.
  [[nodiscard]] bool isRunaway() const noexcept { return preemptionsPastQuota_.load() >= 2; }
  /// Exact for whoever has the fiber, and a hint for other threads.
  [[nodiscard]] FiberState state() const noexcept { return state_.load(std::memory_order_relaxed); }
  /// Where the fiber runs or last ran, or null. A hint, for a thread that does not have it.
  [[nodiscard]] const CoreShared* peekCore() const noexcept { return peek(core_); }
  [[nodiscard]] const Stack* peekStack() const noexcept { return peek(stack_); }
  /// Tells TSan that the caller, which has found the fiber somewhere, comes after whoever queued
  /// it.
  void acquireAsQueued() noexcept { tsanAcquireIfUninstrumented(&stack_); }
  void releaseAsQueued() noexcept { tsanReleaseIfUninstrumented(&stack_); }
  /// Ends the fiber's cancellable wait, and runs the callbacks of its stop token.
  void cancel(CancelReason reason) noexcept;

  // Only whoever has the fiber may call these: see `SwitchFlags`.

  void moveTo(FiberState next) noexcept {
    WEFT_ASSERT(isValidTransition(state(), next));
    state_.store(next, std::memory_order_relaxed);
  }
  [[nodiscard]] bool started() const noexcept { return state() != FiberState::created; }
  /// Where the fiber runs or last ran. Null until it starts.
  [[nodiscard]] CoreShared* core() const noexcept { return core_; }
  [[nodiscard]] Stack* stack() const noexcept { return stack_; }
  /// Records whether the stack is as small as trimming can make it.
  void setTrimmed(bool trimmed) noexcept {
    flags().set(SwitchFlags::trimmed, trimmed);
    stack_->awaitsTrim = !trimmed;
  }

  // Only the fiber itself may call these.

  void setWaitHasDeadline(bool has) noexcept {
    waitHasDeadline_.store(has, std::memory_order_relaxed);  // `suspendSeq` publishes it.
  }
  [[nodiscard]] LocalValues& locals() noexcept { return locals_; }
  [[nodiscard]] Timer& timeout() noexcept { return *this; }
  [[nodiscard]] std::stop_token stopToken();
  /// When the fiber is due to be cancelled for taking too long.
  [[nodiscard]] virtual Deadline expiry() const noexcept { return {}; }

 protected:
  Fiber(std::string&& name, StackChoice stack) noexcept;
  ~Fiber();

  /// Replaces the account, at first that of the fiber that made it. Call it before the start.
  void shareAccount(Account* account) noexcept;
  /// Sets an account to which the fiber holds no reference. Clear it before the destructor runs.
  void useOwnAccount(Account* account) noexcept {
    account_ = account;
    flags().set(SwitchFlags::hasAccount, account != nullptr);
  }

  /// From then on `countRunTime` is told how long each of the fiber's runs on a carrier lasts.
  void timeRuns() noexcept { flags().set(SwitchFlags::timesRuns); }
  virtual void countRunTime(std::chrono::nanoseconds /*length*/) noexcept {}

  /// What `cancel` does after `markCancelled`.
  void finishCancelling(Marked marked) noexcept;

  /// Runs the destructors of the fiber's `thread_local` objects, `Local` values and keys. Code that
  /// runs on it afterwards finds fresh values, never destroyed ones. Only the fiber may call it.
  void runDestructors() noexcept;
  /// Whether there are any to run.
  [[nodiscard]] bool hasDestructors() const noexcept;

  /// The body, on the fiber's stack.
  virtual void run() noexcept = 0;
  /// Ends the fiber, on its own stack, after `pthread_exit` has left `run` without unwinding it.
  virtual void endAfterThreadExit() noexcept = 0;
  /// In place of `run`, on some other stack, when its own cannot be had.
  virtual void failToStart(std::exception_ptr error) noexcept = 0;
  /// After those. The scheduler is done with the object. It must not run user code.
  virtual void retire() noexcept = 0;

 private:
  friend class Core;
  friend class FiberList;
  friend class Scheduler;
  friend class RunLog;
  friend class StackAssigner;
  friend struct DebuggerLayout;

  // Valid under `SwitchFlags::timesQueueing`.
  struct QueueingSample {
    std::uint64_t queuedAt : 60 = 0;    // In nanoseconds.
    std::uint64_t weightShift : 4 = 0;  // It stands for two to the power of this many waits.
  };

  bool claimExpiry() noexcept override { return claimTimeout(); }
  void expire() noexcept override;
  ThreadLabel* replaceSharedLabel(ThreadLabel* label) noexcept;

  Fiber* nextReady_ = nullptr;
  Account* account_ = nullptr;
  CoreShared* core_ = nullptr;
  Stack* stack_ = nullptr;
  QueueingSample sample_;

  LocalValues locals_;
  std::atomic<std::stop_source*> stopSource_{nullptr};  // Set once, by the fiber.
  std::string name_;
  std::atomic<ThreadLabel*> label_{nullptr};  // Any thread sets it. One that is not shared stays.
  // Last, so that a derived class can use the padding.
  std::uint32_t stackSize_;
  std::atomic<FiberState> state_{FiberState::created};
  bool stackless_ = false;  // No stack could be had for it, so it runs only to fail.
  std::atomic<bool> waitHasDeadline_{false};
  std::atomic<std::uint8_t> preemptionsPastQuota_{0};  // Its carrier counts them, up to two.
};

}  // namespace weft::detail
