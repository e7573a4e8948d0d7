#pragma once

// What both kinds of executor are underneath. Its tasks share it, so it outlives the handle.
//
//   fresh -> [delayed] -> [queued] -> running -> ending -> forgotten
//                 \__________\__________\__> discarding -> forgotten
//
// No user code runs under the lock. A callable's destructor may even destroy the executor, so tasks
// are discarded one at a time, and those still to go stay where such a nested call can find them.

#include <atomic>
#include <optional>
#include <string>
#include <weft/executor_service.hpp>

#include "executor_task.hpp"
#include "sched/src/waiter.hpp"

namespace weft::detail {

class Scheduler;

class ExecutorCore {
 public:
  enum class Kind : bool { pool, scheduler };

  /// Starts the runtime.
  ExecutorCore(Kind kind, std::string name, std::size_t maxRunning, std::size_t maxQueued);

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] std::uint32_t stackSize() const noexcept;
  /// Throws in the child of a fork.
  [[nodiscard]] std::string nextThreadName();

  // After a rejection the task is still the caller's.
  [[nodiscard]] std::optional<RejectReason> submit(ExecutorTask& task) noexcept;
  [[nodiscard]] std::optional<RejectReason> schedule(DelayedTask& task, Deadline when) noexcept;

  void shutdown() noexcept;
  void shutdownNow() noexcept;
  bool awaitTermination(Deadline deadline);
  /// For the handle's destructor.
  void close() noexcept;

  // For its tasks.
  void timeHasCome(DelayedTask& task) noexcept;
  void cancel(ExecutorTask& task, CancelReason reason) noexcept;
  void beginDiscarding(ExecutorTask& task) noexcept;
  void vacate(ExecutorTask& task) noexcept;
  void forget(ExecutorTask& task) noexcept;

 private:
  enum class Phase : std::uint8_t { open, draining, cancelling };
  using Stage = ExecutorTask::Stage;
  using Tasks = IntrusiveList<ExecutorTask>;
  using Held = std::unique_lock<ShortLock>;

  // Under the lock.
  void moveTo(ExecutorTask& task, Stage stage) noexcept;
  Tasks* listFor(Stage stage) noexcept;
  ExecutorTask* callersTask() noexcept;
  [[nodiscard]] bool terminated() const noexcept { return phase_ != Phase::open && live_ == 0; }

  // These unlock.
  void admit(ExecutorTask& task, Placement placement, Held& held) noexcept;
  void leavePlace(ExecutorTask& task, Stage stage, Held& held) noexcept;
  void discard(ExecutorTask& task, CancelReason reason, Held& held) noexcept;

  void enter(Phase phase) noexcept;
  void discardWaiting() noexcept;
  void cancelRunning() noexcept;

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
  Tasks discarding_;
  std::size_t queuedCount_ = 0;
  std::size_t runningCount_ = 0;
  std::size_t live_ = 0;  // Accepted, and not yet forgotten.
  WaitQueue awaitingTermination_;
};

}  // namespace weft::detail
