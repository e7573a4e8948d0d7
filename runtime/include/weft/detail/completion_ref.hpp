#pragma once

#include <span>
#include <utility>
#include <vector>
#include <weft/deadline.hpp>
#include <weft/detail/channel_core.hpp>
#include <weft/detail/hook_linkage.hpp>
#include <weft/detail/payload.hpp>
#include <weft/task_options.hpp>

namespace weft::detail {

class Completion;
struct FutureAccess;

/// A counted reference to something that will end: a thread, a task or a schedule. An empty one
/// ignores `cancel`, and throws `std::logic_error` from the other calls.
class WEFT_API CompletionRef {
 public:
  CompletionRef() noexcept = default;
  /// Takes over one reference.
  explicit CompletionRef(Completion* completion) noexcept : completion_(completion) {}
  CompletionRef(const CompletionRef& other) noexcept;
  CompletionRef(CompletionRef&& other) noexcept
      : completion_(std::exchange(other.completion_, nullptr)) {}
  CompletionRef& operator=(CompletionRef other) noexcept {
    std::swap(completion_, other.completion_);
    return *this;
  }
  ~CompletionRef() {
    if (completion_) release();
  }

  explicit operator bool() const noexcept { return completion_ != nullptr; }
  [[nodiscard]] Completion* get() const noexcept { return completion_; }
  [[nodiscard]] Completion& operator*() const;
  Completion* operator->() const { return &**this; }

  [[nodiscard]] bool ready() const;
  [[nodiscard]] bool waitFor(Deadline deadline) const;
  void join() const;
  void cancel() const noexcept;
  [[nodiscard]] std::optional<TaskTimes> times() const;
  /// Returns a case for `select` that can go ahead once the work has ended.
  [[nodiscard]] ChannelCore::Case endCase() const;

 private:
  void release() noexcept;

  Completion* completion_ = nullptr;
};

/// The one reference that may read a result. If it goes without having done so, a failure goes to
/// the error handler.
class WEFT_API ResultRef {
 public:
  ResultRef() noexcept = default;
  explicit ResultRef(CompletionRef completion) noexcept : completion_(std::move(completion)) {}
  ResultRef(ResultRef&&) noexcept = default;
  ResultRef& operator=(ResultRef other) noexcept {
    std::swap(completion_, other.completion_);
    return *this;
  }
  ~ResultRef();

  [[nodiscard]] const CompletionRef& completion() const noexcept { return completion_; }

  /// Joins, and throws the failure if there is one. Once only.
  Payload& take();
  /// The same, but it only observes, and any threads may any number of times.
  const Payload& peek();
  /// Cancels the work at the deadline, and joins. Throws `TimedOut` if it ended by that.
  void joinOrTimeOut(Deadline deadline);

 private:
  CompletionRef completion_;
};

/// Tasks that must have ended before this goes. Its destructor cancels the rest and waits for them.
class WEFT_API TaskSet {
 public:
  TaskSet() noexcept = default;
  TaskSet(TaskSet&&) noexcept = default;
  TaskSet& operator=(TaskSet&&) = delete;
  ~TaskSet();

  void reserve(std::size_t count) { tasks_.reserve(count); }
  /// Throws for an empty handle.
  void add(const CompletionRef& task) {
    static_cast<void>(*task);
    tasks_.push_back(task);
  }

  [[nodiscard]] std::span<const CompletionRef> tasks() const noexcept { return tasks_; }

 private:
  std::vector<CompletionRef> tasks_;
};

/// Starts a thread with the caller's name.
WEFT_API ResultRef startCombinator(const Recipe& recipe);
/// Starts a thread once `source` has ended. Cancelling it cancels `source` too.
WEFT_API ResultRef startAfter(const CompletionRef& source, const Recipe& recipe);
/// For such a thread. Joins `source`, and if that ended by a cancellation, so does this thread.
WEFT_API void followCancellation(const CompletionRef& source);

}  // namespace weft::detail
