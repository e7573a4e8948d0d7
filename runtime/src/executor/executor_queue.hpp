#pragma once

#include <array>

#include "metered_task.hpp"

namespace weft::detail {

/// The tasks that wait for a concurrency slot, by priority and then in order.
class ExecutorQueue {
 public:
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  [[nodiscard]] ExecutorTask* front() const noexcept {
    for (std::size_t priority = priorityCount; priority-- > 0;) {
      if (ExecutorTask* first = lists_[priority].front()) return first;
    }
    return nullptr;
  }

  void pushBack(ExecutorTask& task) noexcept {
    listOf(task).pushBack(task);
    ++size_;
  }

  void remove(ExecutorTask& task) noexcept {
    listOf(task).remove(task);
    --size_;
  }

  /// Gives `task` the position and waiting time of `other`, if their priorities are equal. Both
  /// must be in the queue.
  void moveAheadOf(MeteredTask& task, MeteredTask& other) noexcept {
    if (task.priority() != other.priority()) return;
    listOf(task).remove(task);
    listOf(task).insertBefore(task, other);
    task.queuedSince = other.queuedSince;
  }

  /// When the oldest task was queued. Empty if the oldest tasks are not metered.
  [[nodiscard]] std::optional<Clock::time_point> queuedSince() const noexcept {
    std::optional<Clock::time_point> oldest;
    for (const auto& list : lists_) {
      const MeteredTask* first = list.empty() ? nullptr : list.front()->metered();
      if (first) oldest = std::min(oldest.value_or(first->queuedSince), first->queuedSince);
    }
    return oldest;
  }

 private:
  IntrusiveList<ExecutorTask>& listOf(ExecutorTask& task) noexcept {
    const MeteredTask* metered = task.metered();
    return lists_[static_cast<std::size_t>(metered ? metered->priority() : Priority::normal)];
  }

  std::array<IntrusiveList<ExecutorTask>, priorityCount> lists_;
  std::size_t size_ = 0;
};

}  // namespace weft::detail
