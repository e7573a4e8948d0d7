#pragma once

#include <memory>

#include "task.hpp"

namespace weft::detail {

class ExecutorCore;

/// A task that an executor has accepted. The executor's lock guards the private fields.
class ExecutorTask : public Task, public ListLinks<ExecutorTask> {
 public:
  ExecutorTask(std::shared_ptr<ExecutorCore> executor, std::string name, HasReader reader) noexcept;

  void requestCancel(CancelReason reason) noexcept override;

 protected:
  [[nodiscard]] const std::shared_ptr<ExecutorCore>& executor() const noexcept { return executor_; }
  void beforeEndIsKnown() noexcept override;
  void afterEndIsKnown() noexcept override;

 private:
  friend class ExecutorCore;

  enum class Stage : std::uint8_t {
    fresh,
    delayed,
    queued,
    running,   // It holds one of the executor's places.
    onCaller,  // It gets no thread of its own: `caller_` is running it or ending it.
    unplaced,  // Still running, but it has given up its place to wait for the executor to stop.
    ending,
    forgotten,  // The executor no longer waits for it.
  };

  void run() noexcept override;
  [[nodiscard]] bool beingCancelled() noexcept override;

  /// Runs it here and now, or if it has been cancelled only ends it.
  void endOnCaller() noexcept;

  std::shared_ptr<ExecutorCore> executor_;
  const Parker* caller_ = nullptr;
  Stage stage_ = Stage::fresh;
  bool excused_ = false;  // It is inside `stop`, so other tasks in there do not wait for it.
};

/// An executor's task that has a time to start.
class DelayedTask : public ExecutorTask {
 public:
  using ExecutorTask::ExecutorTask;

 private:
  friend class ExecutorCore;

  // Holds a reference from being armed until it expires or is disarmed.
  struct StartTimer final : detail::Timer {
    explicit StartTimer(DelayedTask& owner) noexcept : task(owner) {}
    void expire() noexcept override;
    DelayedTask& task;
  };

  StartTimer startTimer_{*this};
};

}  // namespace weft::detail
