#pragma once

#include <weft/task_options.hpp>

#include "executor_task.hpp"
#include "sched/src/fiber/account.hpp"

namespace weft::detail {

/// An executor's task that has an account, times and perhaps quotas and a key. Each of its two
/// timers holds a reference from the start of its quota until it expires or is taken back.
class MeteredTask final : public ExecutorTask, public Account {
 public:
  /// `options` has the quotas that hold for it.
  MeteredTask(std::shared_ptr<ExecutorCore> executor, std::string name, Tenant& tenant,
              TaskOptions options) noexcept;
  ~MeteredTask() override { leaveAccount(); }

  void retainAccount() noexcept override { retain(); }
  void releaseAccount() noexcept override { release(); }

  [[nodiscard]] MeteredTask* metered() noexcept override { return this; }
  [[nodiscard]] std::optional<TaskTimes> times() const noexcept override;
  [[nodiscard]] const std::string& key() const noexcept { return options_.key; }

  [[nodiscard]] bool overQuota() const noexcept { return overQuota_.load(); }

  /// The executor calls it when it accepts the task.
  void startTimeQuota(std::size_t timerShard) noexcept;
  /// Cancels the task from the delay scheduler's thread, which must run no user code.
  void cancelForQuota(CancelReason reason) noexcept;
  /// Call it for a task that will run only to end, so that it need not wait for its tenant's share.
  void leaveAccount() noexcept { useOwnAccount(nullptr); }

  /// Guarded by the executor's lock. A task that replaces another in the queue inherits this time.
  Clock::time_point queuedSince;

 private:
  friend class KeyIndex;

  struct QuotaTimer final : detail::Timer {
    QuotaTimer(MeteredTask& owner, CancelReason kind) noexcept : task(owner), reason(kind) {}
    void expire() noexcept override;

    MeteredTask& task;
    CancelReason reason;
  };

  void run() noexcept override;
  void beforeEndIsKnown() noexcept override;
  [[nodiscard]] Deadline expiry() const noexcept override;
  [[nodiscard]] bool ownerHasEnded() const noexcept override { return ready(); }

  TaskOptions options_;
  MeteredTask* nextInBucket_ = nullptr;  // Guarded by the executor's lock.
  Clock::time_point submitted_;
  // Written by whoever runs or ends it. Never, until then.
  std::atomic<Clock::time_point> started_{Clock::time_point::max()};
  std::atomic<Clock::time_point> ended_{Clock::time_point::max()};
  std::atomic<bool> overQuota_{false};  // Set before the cancellation.
  QuotaTimer timeTimer_{*this, CancelReason::timeQuota};
  QuotaTimer cpuTimer_{*this, CancelReason::cpuQuota};
};

}  // namespace weft::detail
