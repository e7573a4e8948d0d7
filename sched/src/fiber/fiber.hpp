#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <stop_token>
#include <string>
#include <weft/detail/carrier_head.hpp>

#include "local_values.hpp"
#include "parker.hpp"
#include "sched/src/base/peek.hpp"
#include "sched/src/stack/stack.hpp"
#include "sched/src/time/timer.hpp"

namespace weft::detail {

class Account;
class Carrier;

struct StackChoice {
  std::uint32_t size;  // From `StackPool::sizeFor`.
  bool hibernates = false;
};

/// What the scheduler runs. It has no stack until it first runs, and none after its body returns.
class Fiber : private Timer, public Parker, public FiberHead {
 public:
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  /// Null on an ordinary thread.
  static Fiber* current() noexcept {
    const CarrierHead* here = CarrierHead::current();
    // Relaxed: this thread wrote it.
    return here ? static_cast<Fiber*>(here->runningFiber.load(std::memory_order_relaxed)) : nullptr;
  }

  // For any thread.
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] std::uint64_t id() const noexcept { return number; }
  /// Null unless it belongs to a tenant.
  [[nodiscard]] Account* account() const noexcept { return account_; }
  [[nodiscard]] bool waitHasDeadline() const noexcept { return waitHasDeadline_.load(); }
  /// Where it runs or last ran, or null. For a thread that does not own it, and only a hint.
  [[nodiscard]] const Carrier* peekCarrier() const noexcept { return peek(carrier_); }
  [[nodiscard]] const Stack* peekStack() const noexcept { return peek(stack_); }
  /// Tells TSan that the caller, which has found it somewhere, comes after whoever queued it.
  void acquireAsQueued() noexcept { tsanAcquireIfUninstrumented(&stack_); }
  void releaseAsQueued() noexcept { tsanReleaseIfUninstrumented(&stack_); }
  /// Ends its cancellable wait, and runs the callbacks of its stop token.
  void cancel(CancelReason reason) noexcept;

  /// For whoever has it in a queue.
  [[nodiscard]] bool started() const noexcept { return carrier_ != nullptr; }

  // For the fiber itself.
  [[nodiscard]] Carrier& carrier() const noexcept { return *carrier_; }
  [[nodiscard]] Stack* stack() const noexcept { return stack_; }
  [[nodiscard]] void*& keyValues() noexcept { return stack_->keyValues; }
  void setWaitHasDeadline(bool has) noexcept {
    waitHasDeadline_.store(has, std::memory_order_relaxed);  // The stack's suspendSeq publishes it.
  }
  [[nodiscard]] LocalValues& locals() noexcept { return locals_; }
  [[nodiscard]] Timer& timeout() noexcept { return *this; }
  [[nodiscard]] std::stop_token stopToken();

 protected:
  Fiber(std::string&& name, StackChoice stack) noexcept;
  ~Fiber();

  // Before it starts. It has begun with the account of the fiber that made it.
  void shareAccount(Account* account) noexcept;
  /// For an account that it holds no reference to, and must give up before its destructor runs.
  void useOwnAccount(Account* account) noexcept { account_ = account; }

  /// From then on `countRunTime` is told how long each of its turns on a carrier lasts.
  void timeRuns() noexcept { timing_.timesRuns = 1; }
  virtual void countRunTime(std::chrono::nanoseconds /*length*/) noexcept {}

  [[nodiscard]] bool hasStopToken() const noexcept { return stopSource_.load() != nullptr; }
  /// What `cancel` does after `markCancelled`.
  void finishCancelling(Marked marked) noexcept;

  /// The same for all fibers that run the same code.
  [[nodiscard]] virtual const void* bodyType() const noexcept = 0;
  /// The body, on the fiber's stack.
  virtual void run() noexcept = 0;
  /// In place of `run`, on some other stack, when its own cannot be had.
  virtual void failToStart(std::exception_ptr error) noexcept = 0;
  /// After either. The scheduler is done with the object. It must not run user code.
  virtual void retire() noexcept = 0;

 private:
  friend class Carrier;
  friend class FiberList;
  friend class Scheduler;
  friend class RunLog;
  friend struct DebuggerLayout;

  // Written by whoever queues or runs it. All zero if its next turn is not to be timed.
  struct Timing {
    std::uint64_t queuedAt : 59 = 0;    // In nanoseconds, if this wait for a carrier is a sample,
    std::uint64_t weightShift : 4 = 0;  // which stands for two to the power of this many.
    std::uint64_t timesRuns : 1 = 0;
  };

  bool claimExpiry() noexcept override { return claimTimeout(); }
  void expire() noexcept override;

  Fiber* nextReady_ = nullptr;
  Account* account_ = nullptr;
  Carrier* carrier_ = nullptr;  // Where it runs or last ran. Null until it starts.
  Stack* stack_ = nullptr;
  Timing timing_;

  LocalValues locals_;
  std::atomic<std::stop_source*> stopSource_{nullptr};  // Set once, by the fiber.
  std::string name_;
  // Last, so that a derived class can use the padding.
  std::uint32_t stackSize_;
  bool stackless_ = false;
  std::atomic<bool> waitHasDeadline_{false};
};

}  // namespace weft::detail
