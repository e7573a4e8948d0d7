#pragma once

// What every executor is underneath. Its tasks share it, so it outlives the handle.
//
//   fresh -> [delayed] -> [queued] -> running -> [unplaced] -> ending -> forgotten
//       \_________\__________\__> onCaller -> forgotten
//
// No user code runs under the lock. A callable's destructor may even destroy the executor, so tasks
// are discarded one at a time, and those still to go stay where such a nested call can find them.

#include <atomic>
#include <optional>
#include <string>
#include <weft/executor_service.hpp>

#include "executor_task.hpp"
#include "sched/src/fiber_list.hpp"
#include "sched/src/waiter.hpp"

namespace weft::detail {

class Scheduler;

class ExecutorCore {
 public:
  enum class Kind : std::uint8_t { pool, scheduler, caller };
  using Verdict = std::optional<RejectReason>;

  /// Starts the runtime.
  ExecutorCore(Kind kind, std::string name, std::size_t maxRunning, std::size_t maxQueued);

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] std::uint32_t stackSize() const noexcept;
  /// Throws in the child of a fork.
  [[nodiscard]] std::string nextThreadName();

  // After a rejection or `Cancelled` the task is still the caller's.

  /// With `patience`, a full executor makes the caller wait that long.
  [[nodiscard]] Verdict submit(ExecutorTask& task, std::optional<Deadline> patience);
  [[nodiscard]] Verdict schedule(DelayedTask& task, Deadline when) noexcept;
  void countRejection() noexcept;

  void shutdown() noexcept;
  void shutdownNow() noexcept;
  bool awaitTermination(Deadline deadline);
  bool stop(Deadline grace) noexcept;
  /// For the handle's destructor.
  void close() noexcept;
  [[nodiscard]] ExecutorStats stats() noexcept;

  // For its tasks.
  void timeHasCome(DelayedTask& task) noexcept;
  void cancel(ExecutorTask& task, CancelReason reason) noexcept;
  [[nodiscard]] bool cancelling() noexcept;
  void vacate(ExecutorTask& task) noexcept;
  void forget(ExecutorTask& task) noexcept;

 private:
  enum class Phase : std::uint8_t { open, draining, cancelling };
  enum class Caller : bool { outsider, ownTask };
  using Stage = ExecutorTask::Stage;
  using Held = std::unique_lock<ShortLock>;

  struct Tasks {
    IntrusiveList<ExecutorTask> list;
    std::size_t count = 0;
  };

  // Under the lock.
  void moveTo(ExecutorTask& task, Stage stage) noexcept;
  Tasks* tasksIn(Stage stage) noexcept;
  bool admit(ExecutorTask& task) noexcept;
  ExecutorTask* callersTask(bool excused) noexcept;
  [[nodiscard]] bool hasPlace() const noexcept { return running_.count < maxRunning_; }
  [[nodiscard]] bool hasRoom() const noexcept { return hasPlace() || queued_.count < maxQueued_; }
  [[nodiscard]] bool onlyExcusedAreLeft() const noexcept {
    return phase_ != Phase::open && live_ == excused_;
  }

  // These unlock.
  void moveAndRefill(ExecutorTask& task, Stage stage, Held& held) noexcept;
  void discard(ExecutorTask& task, CancelReason reason, Held& held) noexcept;

  void enter(Phase phase) noexcept;
  void discardWaiting() noexcept;
  void cancelAll(Caller caller) noexcept;
  Caller excuseCallersTasks() noexcept;
  bool awaitEnd(Caller caller, Deadline deadline);

  Scheduler& scheduler_;
  Kind kind_;
  std::string name_;
  std::size_t maxRunning_;
  std::size_t maxQueued_;
  std::size_t timerShard_;  // Always the same one, which keeps equal deadlines in order.
  std::atomic<std::uint64_t> threadsNamed_{0};

  ShortLock lock_;
  Phase phase_ = Phase::open;
  Tasks delayed_;
  Tasks queued_;
  Tasks running_;
  Tasks unplaced_;
  Tasks onCaller_;
  std::size_t live_ = 0;  // Accepted, and not yet forgotten.
  std::size_t excused_ = 0;
  ExecutorStats totals_;
  WaitQueue awaitingRoom_;  // Each with its task. Room goes straight to them, so nobody overtakes.
  WaitQueue awaitingTermination_;
};

}  // namespace weft::detail
