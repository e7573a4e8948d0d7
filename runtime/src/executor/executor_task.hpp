#pragma once

#include <memory>
#include <variant>

#include "runtime/src/task/task.hpp"

namespace weft::detail {

class ExecutorCore;
class MeteredTask;

/// A task's state in its executor. As a base of its own it fits into the fiber's padding.
class TaskState {
 private:
  friend class ExecutorCore;

  enum class Stage : std::uint8_t {
    fresh,
    delayed,
    queued,
    running,   // It holds one of the executor's concurrency slots.
    onCaller,  // It gets no thread of its own: `caller_` is running it or ending it.
    slotless,  // It runs with no slot: to wait for the executor to stop, or only to end.
    ending,
    forgotten,  // The executor no longer waits for it.
  };

  Stage stage_ = Stage::fresh;
  // It is inside `stop`, so other tasks in there do not wait for it. Or an exit has given it up.
  bool exempt_ = false;
};

/// A task that an executor has accepted. The executor's lock guards the private fields.
class ExecutorTask : public Task, public TaskState, public ListLinks<ExecutorTask> {
 public:
  ExecutorTask(std::shared_ptr<ExecutorCore> executor, std::string name, HasReader reader) noexcept;

  void requestCancel(CancelReason reason) noexcept override;
  [[nodiscard]] std::string_view executorName() const noexcept override;
  [[nodiscard]] virtual MeteredTask* metered() noexcept { return nullptr; }

 protected:
  [[nodiscard]] const std::shared_ptr<ExecutorCore>& executor() const noexcept { return executor_; }
  void run() noexcept override;
  void beforeEndIsKnown() noexcept override;
  void afterEndIsKnown() noexcept override;
  /// `finishCancelling` for the delay scheduler's thread, which must not run the stop callbacks.
  void finishCancellingElsewhere(Marked marked) noexcept;

 private:
  friend class ExecutorCore;

  void countRunTime(std::chrono::nanoseconds length) noexcept override;
  [[nodiscard]] bool beingCancelled() noexcept override;
  [[nodiscard]] bool needsCaller() noexcept override {
    return Fiber::current() == this || caller_ == &Parker::current();
  }

  /// Runs the task on the calling thread, or only ends it if it has been cancelled.
  void endOnCaller() noexcept;

  std::shared_ptr<ExecutorCore> executor_;
  std::atomic<const Parker*> caller_{nullptr};  // Also read without the lock.
};

struct WallStart {
  WallTime due{};
  WallTime validFrom{};  ///< See `Timer::validFrom`.
};
using StartTime = std::variant<Deadline, WallStart>;

/// An executor's task that has a time to start. It outlives its submitter, so it belongs to no
/// tenant and comes under no quota of the submitter's.
class DelayedTask : public ExecutorTask {
 public:
  DelayedTask(std::shared_ptr<ExecutorCore> executor, std::string name, HasReader reader) noexcept;

 private:
  friend class ExecutorCore;

  // Holds a reference from being armed until it expires or is disarmed.
  struct StartTimer final : detail::Timer {
    explicit StartTimer(DelayedTask& owner) noexcept : task(owner) {}
    void expire() noexcept override;
    [[nodiscard]] WallTime validFrom() const noexcept override { return plannedAt; }

    DelayedTask& task;
    WallTime plannedAt;
  };

  StartTimer startTimer_{*this};
};

}  // namespace weft::detail
