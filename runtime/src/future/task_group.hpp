#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <weft/scope.hpp>

#include "runtime/src/task/task.hpp"
#include "sched/src/sync/waiter.hpp"

namespace weft::detail {

/// A scope's children and its outcome. The children share it, so the last of them can still be
/// leaving when the scope has gone.
class TaskGroup : public std::enable_shared_from_this<TaskGroup> {
 public:
  using Goal = ScopeCore::Goal;

  explicit TaskGroup(Goal goal) noexcept : goal_(goal) {}

  /// The scope's owner must call this before any other function.
  void open(Deadline deadline);
  ResultRef fork(const Recipe& recipe);
  ResultRef join();
  void cancel(CancelReason reason) noexcept;
  void close() noexcept;

 private:
  class Child;
  class Cascade;

  struct PassOnCancellation {
    void operator()() const noexcept;
    TaskGroup& group;
    const Fiber& owner;
  };

  /// Returns false if the group was cancelled already.
  bool markCancelled(CancelReason reason) noexcept;
  void cancelChildren() noexcept;
  void childEnded(Child& child) noexcept;
  void childLeft() noexcept;
  Child* popFailed() noexcept;
  void expire() noexcept;
  void awaitChildren();
  void dropOutcome() noexcept;

  Goal goal_;
  Deadline deadline_;                         // Its own or its owner's, whichever is earlier.
  std::shared_ptr<TaskGroup> nextInCascade_;  // For the one thread that has marked it cancelled.
  CompletionRef watchdog_;
  std::optional<std::stop_callback<PassOnCancellation>> onOwnerCancelled_;

  AdaptiveLock lock_;
  IntrusiveList<Child> running_ WEFT_GUARDED_BY(lock_);
  // In order. Each has a reference, until its failure has been read.
  IntrusiveList<Child> failed_ WEFT_GUARDED_BY(lock_);
  std::size_t runningCount_ WEFT_GUARDED_BY(lock_) = 0;
  std::size_t live_ WEFT_GUARDED_BY(lock_) = 0;
  bool expired_ WEFT_GUARDED_BY(lock_) = false;   // The deadline cancelled the group.
  bool timedOut_ WEFT_GUARDED_BY(lock_) = false;  // That cancellation cut some work short.
  std::optional<CancelReason> cancelled_ WEFT_GUARDED_BY(lock_);
  std::exception_ptr firstFailure_ WEFT_GUARDED_BY(lock_);
  ResultRef winner_ WEFT_GUARDED_BY(lock_);
  bool hasWinner_ WEFT_GUARDED_BY(lock_) = false;
  WaitQueue joiners_ WEFT_GUARDED_BY(lock_);
};

}  // namespace weft::detail
