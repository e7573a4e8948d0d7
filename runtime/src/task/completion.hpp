#pragma once

// Something that will end, with a value, an exception or a cancellation.
//
// Two lifetimes are kept apart. The memory goes with the last reference, on any thread, and that
// runs no user code. The result goes when the work has ended and its reader has left, on the thread
// that saw the second of those, and that is also when an unread failure is reported.

#include <atomic>
#include <exception>
#include <optional>
#include <string_view>
#include <weft/detail/completion_ref.hpp>
#include <weft/virtual_thread.hpp>

#include "end_observer.hpp"
#include "sched/src/base/adaptive_lock.hpp"
#include "sched/src/base/ref_count.hpp"
#include "sched/src/fiber/parker.hpp"
#include "task_memory.hpp"

namespace weft::detail {

class Completion {
 public:
  Completion(const Completion&) = delete;
  Completion& operator=(const Completion&) = delete;

  /// Makes a `Derived` and its payload in one allocation, with one reference for the work and one
  /// for the caller. Its constructor must not throw.
  template <class Derived, class... Arguments>
  static Derived& create(const Recipe& recipe, Arguments&&... arguments) {
    const auto [block, payload] = allocate(sizeof(Derived), recipe);
    auto* made = ::new (block.memory) Derived(std::forward<Arguments>(arguments)...);
    made->Completion::sizeClass_ = block.sizeClass;
    made->Completion::payload_ = payload;
    return *made;
  }

  /// Drops both references of a completion whose work will never start. No other thread may have
  /// seen it.
  void destroyUnused() noexcept;

  [[nodiscard]] CompletionRef share() noexcept {
    retain();
    return CompletionRef(this);
  }

  void retain() noexcept { references_.add(); }
  void release() noexcept;

  virtual void requestCancel(CancelReason reason) noexcept = 0;

  [[nodiscard]] bool ready() const noexcept;
  /// Parks until the end. Returns false if the deadline passes first. Throws `Cancelled`.
  bool waitFor(Deadline deadline);
  /// If the caller is cancelled, passes that on and waits for the end before it throws.
  void join();

  /// Whether the calling thread would be waiting for itself.
  [[nodiscard]] virtual bool needsCaller() noexcept = 0;

  /// Calls the observer when the work ends, or at once if it has ended.
  void observeEnd(EndObserver& observer) noexcept;

  // For `select`, as `EventType` describes them.
  void enqueue(Waiter& waiter) noexcept;
  void leave(Waiter& waiter) noexcept;

  /// Returns the address by which dumps match joiners with this completion.
  [[nodiscard]] const void* joinAddress() const noexcept { return &waiters_; }

  /// The name under which a failure is reported.
  [[nodiscard]] virtual std::string_view origin() const noexcept = 0;

  // The worker may call these at any time, and the reader after the end.
  [[nodiscard]] bool succeeded() const noexcept { return !error_ && !cancelledBy_; }
  [[nodiscard]] std::optional<CancelReason> cancellation() const noexcept { return cancelledBy_; }

  /// Whether a quota ended the work. If nobody reads the result, that is reported as a failure.
  [[nodiscard]] bool hasExpired() const noexcept { return (flags_.load() & expired) != 0; }
  void markExpired() noexcept { flags_.fetch_or(expired); }
  [[nodiscard]] virtual std::optional<TaskTimes> times() const noexcept { return std::nullopt; }

  [[nodiscard]] bool wasRead() const noexcept { return (flags_.load() & read) != 0; }

  // Only the reader may call these.
  Payload& take();
  Payload& peek();
  void markRead() noexcept { flags_.fetch_or(read); }
  void abandon() noexcept;

 protected:
  explicit Completion(HasReader reader) noexcept
      : flags_(reader == HasReader::yes ? 0 : abandoned) {}
  virtual ~Completion() = default;

  [[nodiscard]] virtual WaitReason reasonToWait() const noexcept { return WaitReason::join; }

  // Only the worker may call these.
  [[nodiscard]] bool hasReader() const noexcept { return (flags_.load() & abandoned) == 0; }
  [[nodiscard]] const std::exception_ptr& failure() const noexcept { return error_; }
  void leaveReportingToOthers() noexcept { flags_.fetch_or(reportedElsewhere); }
  [[nodiscard]] Payload& payload() const noexcept { return *payload_; }
  void setFailure(std::exception_ptr error) noexcept { error_ = std::move(error); }
  void setCancelled(CancelReason reason) noexcept { cancelledBy_ = reason; }
  void finish() noexcept;

 private:
  friend class ReclaimGuard;

  enum Flags : std::uint8_t {
    ended = 1,
    abandoned = 2,
    read = 4,
    taken = 8,
    reportedElsewhere = 16,
    expired = 32,
  };

  static std::pair<task_memory::Block, Payload*> allocate(std::size_t size, const Recipe& recipe);
  Payload& outcome();
  std::uint8_t publish() noexcept;
  void disposeOfResult() noexcept;
  void destroy() noexcept;

  RefCount references_{2};
  AdaptiveLock lock_;
  // The worker sets `ended`, under the lock if anyone may be waiting. Any holder sets the others.
  std::atomic<std::uint8_t> flags_;
  std::optional<CancelReason> cancelledBy_;
  task_memory::SizeClass sizeClass_{};
  WaitQueue waiters_ WEFT_GUARDED_BY(lock_);
  union {
    EndObserver* observers_ = nullptr;
    Completion* nextDeferred_;  // Once it has no references.
  };
  Payload* payload_ = nullptr;
  std::exception_ptr error_;
};

/// Destroys a completion that has just been created, unless its work gets started.
class UnusedGuard {
 public:
  explicit UnusedGuard(Completion& created) noexcept : created_(&created) {}
  ~UnusedGuard() {
    if (created_) created_->destroyUnused();
  }
  UnusedGuard(const UnusedGuard&) = delete;
  UnusedGuard& operator=(const UnusedGuard&) = delete;

  /// Returns the creator's reference.
  CompletionRef dismiss() noexcept { return CompletionRef(std::exchange(created_, nullptr)); }

 private:
  Completion* created_;
};

}  // namespace weft::detail
