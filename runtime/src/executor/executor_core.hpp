#pragma once

// The implementation of every executor. Its tasks share it, so it outlives the handle.
//
//   fresh -> [delayed] -> [queued] -> running -> [slotless] -> ending -> forgotten
//       \_________\__________\__> onCaller -> forgotten
//
// No user code runs under the lock. A callable's destructor may even destroy the executor, so tasks
// are discarded one at a time, and those still to go stay where such a nested call can find them.

#include <atomic>
#include <optional>
#include <string>
#include <weft/executor_service.hpp>

#include "admission.hpp"
#include "executor_queue.hpp"
#include "key_index.hpp"
#include "sched/src/fiber/fiber_list.hpp"
#include "sched/src/sync/waiter.hpp"

namespace weft::detail {

class Tenant;

/// The sums over the executors that have, or have had, one name.
struct NameLoad {
  ExecutorLoad all;
  ExecutorLoad tenants;  ///< Those among them that are tenants.
  bool inUse = false;    ///< An executor has the name now.
};

class ExecutorCore : public ListLinks<ExecutorCore> {
 public:
  enum class Kind : std::uint8_t { pool, scheduler, caller };
  struct Limits : AdmissionLimits {
    Quota timeQuota{};
    Quota cpuQuota{};
    bool hibernate = false;
  };

  struct Refusal {
    RejectReason reason;
    std::chrono::nanoseconds retryAfter{};
  };
  using Verdict = std::optional<Refusal>;

  /// With a weight the executor is a tenant. The runtime starts only with the first task, so the
  /// program may still fork.
  ExecutorCore(Kind kind, std::string name, const Limits& limits,
               std::optional<unsigned> weight = {});
  ~ExecutorCore();
  ExecutorCore(const ExecutorCore&) = delete;
  ExecutorCore& operator=(const ExecutorCore&) = delete;

  [[nodiscard]] Kind kind() const noexcept { return kind_; }
  [[nodiscard]] bool isTenant() const noexcept { return member_.has_value(); }
  /// Whether each of its tasks must be a `MeteredTask`.
  [[nodiscard]] bool metersAll() const noexcept {
    return member_ || limits_.timeQuota || limits_.cpuQuota || limits_.limitsDelay();
  }
  [[nodiscard]] Tenant& share();
  [[nodiscard]] TaskOptions withOwnQuotas(TaskOptions options) const noexcept;

  [[nodiscard]] const std::string& name() const noexcept { return *name_; }
  /// The name, for a caller that holds a lock and so must not copy a string.
  [[nodiscard]] SharedName sharedName() const noexcept { return name_; }
  [[nodiscard]] StackChoice stackChoice() const noexcept;
  /// Call it before making a task. It starts the runtime, and throws as `Scheduler::instance` does.
  [[nodiscard]] std::string nextThreadName();

  // After a rejection or `Cancelled` the task is still the caller's.

  /// If the executor is full, the caller parks until `timeout`, or without one is rejected at once.
  [[nodiscard]] Verdict submit(ExecutorTask& task, std::optional<Deadline> timeout);
  [[nodiscard]] Verdict schedule(DelayedTask& task, const StartTime& when) noexcept;
  /// Gives a scheduled task another time, unless its time has come.
  void moveStart(DelayedTask& task, const StartTime& when) noexcept;
  void countRejection() noexcept;

  // These throw `std::logic_error` if the executor has no such setting.
  void setMaxRunning(std::size_t count);
  void setMaxQueued(std::size_t count);
  void setWeight(unsigned weight);

  [[nodiscard]] bool isShutDown() noexcept;
  void shutdown() noexcept;
  void shutdownNow() noexcept;
  bool awaitTermination(Deadline deadline);
  bool stop(Deadline grace) noexcept;
  /// Stops the executor and waits for it. The handle's destructor calls it.
  void close() noexcept;

  static constexpr std::chrono::seconds graceAtExit{2};
  /// What to do when each task waits for another thread's signal, which a destructor may yet give.
  enum class IdleTasks : bool { stay, getTheGrace };
  /// For the exiting thread. Waits for the accepted tasks until `limit`, then cancels those that
  /// are left and says so on stderr. The executor stays as open as it was.
  void drainAtExit(RealTime limit, IdleTasks idle) noexcept;

  [[nodiscard]] ExecutorStats stats() noexcept;
  /// Returns the summed figures for each executor name.
  [[nodiscard]] static std::vector<NameLoad> loads();

  // The executor's tasks call these, without the lock.
  void timeHasCome(DelayedTask& task) noexcept;
  void cancel(ExecutorTask& task, CancelReason reason) noexcept;
  void expire(MeteredTask& task, CancelReason reason) noexcept;
  [[nodiscard]] bool cancelling() noexcept;
  void countRunTime(std::chrono::nanoseconds length) noexcept {
    runNanos_.fetch_add(length.count());
  }
  void vacate(ExecutorTask& task) noexcept;
  void forget(ExecutorTask& task) noexcept;

  // For `Admission`, which holds the lock under its own name.
  [[nodiscard]] bool canUseSlot() const noexcept {
    lock_.assertHeld();
    return canStartQueued() || (!awaitingCapacity_.empty() && hasSlot());
  }
  /// Whether a submitter waits, whose task this executor's own limits would let into its queue.
  [[nodiscard]] bool couldQueueForSubmitter() const noexcept {
    lock_.assertHeld();
    return !awaitingCapacity_.empty() && ownQueueHasCapacity();
  }
  /// Leaves the name empty. Returns nothing once the executor has terminated.
  [[nodiscard]] std::optional<TenantLoad> load(Clock::time_point now) const;

 private:
  enum class Phase : std::uint8_t { open, draining, cancelling };
  enum class Caller : bool { outsider, ownTask };
  using Stage = TaskState::Stage;

  struct Tasks {
    IntrusiveList<ExecutorTask> list;
    std::size_t count = 0;
  };

  void moveTo(ExecutorTask& task, Stage stage) noexcept WEFT_REQUIRES(lock_);
  std::size_t timerShard() noexcept WEFT_REQUIRES(lock_);
  void armStart(DelayedTask& task, const StartTime& when) noexcept WEFT_REQUIRES(lock_);
  Tasks* tasksIn(Stage stage) noexcept WEFT_REQUIRES(lock_);
  bool admit(ExecutorTask& task) noexcept WEFT_REQUIRES(lock_);
  ExecutorTask* callersTask(bool exempt) noexcept WEFT_REQUIRES(lock_);
  void useSlot(Wakeups& submitters, FiberList& toStart) noexcept WEFT_REQUIRES(lock_);
  void serveSubmitter(Wakeups& submitters, FiberList& toStart) noexcept WEFT_REQUIRES(lock_);
  void reserveKey(UniqueLock& held) WEFT_REQUIRES(lock_, held);
  Refusal refuseAsOverloaded() noexcept WEFT_REQUIRES(lock_);
  [[nodiscard]] ExecutorStats counts() const noexcept WEFT_REQUIRES(lock_);
  void reportDemand() noexcept WEFT_REQUIRES(lock_);
  [[nodiscard]] bool canStartQueued() const noexcept WEFT_REQUIRES(lock_);
  [[nodiscard]] std::chrono::nanoseconds oldestWait(Clock::time_point now) const noexcept
      WEFT_REQUIRES(lock_) {
    return now - queued_.queuedSince().value_or(now);
  }
  [[nodiscard]] bool hasOwnSlot() const noexcept WEFT_REQUIRES(lock_) {
    return running_.count < limits_.maxRunning;
  }
  [[nodiscard]] bool hasSlot() const noexcept WEFT_REQUIRES(lock_) {
    return hasOwnSlot() && (!member_ || admission_->hasSlot());
  }
  [[nodiscard]] bool ownQueueHasCapacity() const noexcept WEFT_REQUIRES(lock_) {
    return queued_.size() < limits_.maxQueued &&
           !(limits_.limitsDelay() && oldestWait(Clock::now()) > limits_.maxQueueDelay);
  }
  [[nodiscard]] bool hasCapacity() const noexcept WEFT_REQUIRES(lock_) {
    return hasSlot() || (ownQueueHasCapacity() && (!member_ || admission_->mayQueue(*member_)));
  }
  [[nodiscard]] bool onlyExemptAreLeft() const noexcept WEFT_REQUIRES(lock_) {
    return phase_ != Phase::open && live_ == exempt_;
  }

  void setLimit(std::size_t AdmissionLimits::*limit, std::size_t count);
  void refill(bool othersMayWait, UniqueLock& held) noexcept WEFT_REQUIRES(lock_)
      WEFT_RELEASE(held);
  void moveAndRefill(ExecutorTask& task, Stage stage, UniqueLock& held) noexcept
      WEFT_REQUIRES(lock_) WEFT_RELEASE(held);
  void discard(ExecutorTask& task, CancelReason reason, UniqueLock& held) noexcept
      WEFT_REQUIRES(lock_) WEFT_RELEASE(held);
  void replaceByKey(MeteredTask& old, MeteredTask& task, UniqueLock& held) WEFT_REQUIRES(lock_)
      WEFT_RELEASE(held);
  Verdict awaitCapacity(ExecutorTask& task, Deadline timeout, UniqueLock& held) WEFT_REQUIRES(lock_)
      WEFT_RELEASE(held);

  void enlist();
  void addLoadTo(NameLoad& sums) noexcept;
  void delist() noexcept;
  void enter(Phase phase) noexcept;
  void discardWaiting() noexcept;
  bool pollUntilDrained(RealTime limit, IdleTasks idle) noexcept;
  void cancelAll(Caller caller) noexcept;
  Caller exemptCallersTasks() noexcept;
  bool awaitEnd(Caller caller, Deadline deadline);

  // Every task reads these, so they share no cache line with what every task writes.
  Kind kind_;
  SharedName name_;
  Limits limits_;                        // `maxRunning` and `maxQueued` can change, under the lock.
  std::atomic<Tenant*> share_{nullptr};  // Set once, under the lock.
  Admission* admission_;
  AdaptiveLock& lock_;  // For a tenant, that of `admission_`.
  std::optional<Admission::Member> member_;

  alignas(cacheLine) std::atomic<std::uint64_t> threadsNamed_{0};
  alignas(cacheLine) std::atomic<std::int64_t> runNanos_{
      0};  // Carriers add to it, unless it is a tenant.

  alignas(cacheLine) AdaptiveLock ownLock_;
  Phase phase_ WEFT_GUARDED_BY(lock_) = Phase::open;
  Tasks running_ WEFT_GUARDED_BY(lock_);
  std::size_t live_ WEFT_GUARDED_BY(lock_) = 0;  // Accepted, and not yet forgotten.
  std::size_t exempt_ WEFT_GUARDED_BY(lock_) = 0;
  std::optional<std::size_t> timerShard_ WEFT_GUARDED_BY(lock_);
  Tasks delayed_ WEFT_GUARDED_BY(lock_);
  ExecutorQueue queued_ WEFT_GUARDED_BY(lock_);
  Tasks slotless_ WEFT_GUARDED_BY(lock_);
  Tasks onCaller_ WEFT_GUARDED_BY(lock_);
  ExecutorStats totals_ WEFT_GUARDED_BY(lock_);
  KeyIndex byKey_ WEFT_GUARDED_BY(lock_);  // Queued or running.
  // Submitters, each with its task. Free capacity goes straight to them, so none is overtaken.
  WaitQueue awaitingCapacity_ WEFT_GUARDED_BY(lock_);
  std::size_t submitters_ WEFT_GUARDED_BY(lock_) =
      0;  // For a tenant: those, and some that are leaving.
  WaitQueue awaitingTermination_ WEFT_GUARDED_BY(lock_);
};

}  // namespace weft::detail
