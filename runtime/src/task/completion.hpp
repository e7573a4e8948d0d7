#pragma once

// Something that will end, with a value, an exception or a cancellation.
//
// Two lifetimes are kept apart. The memory goes with the last reference, on any thread, and that
// runs no user code. The result goes when the work has ended and its reader has left, on the thread
// that saw the second of those, and that is also when an unread failure is reported.

#include <atomic>
#include <cstring>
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

  /// In place of starting the work, if nobody else has seen it. Drops both references.
  void destroyUnused() noexcept;

  [[nodiscard]] CompletionRef share() noexcept {
    retain();
    return CompletionRef(this);
  }

  void retain() noexcept { references_.add(); }
  void release() noexcept;

  virtual void requestCancel(CancelReason reason) noexcept = 0;

  [[nodiscard]] bool ready() const noexcept;
  /// False if the time is up. Throws `Cancelled`.
  bool waitFor(Deadline deadline);
  /// If the caller is cancelled, passes that on and waits for the end before it throws.
  void join();

  /// Whether the calling thread would be waiting for itself.
  [[nodiscard]] virtual bool needsCaller() noexcept = 0;

  /// Tells the observer at the end, or now if that has been.
  void observeEnd(EndObserver& observer) noexcept;

  /// What those who wait for it give as the address that they await.
  [[nodiscard]] const void* joinAddress() const noexcept { return &waiters_; }

  /// The name under which a failure is reported.
  [[nodiscard]] virtual std::string_view origin() const noexcept = 0;

  // For the worker, and after the end for the reader.
  [[nodiscard]] bool succeeded() const noexcept { return !error_ && !cancelledBy_; }
  [[nodiscard]] std::optional<CancelReason> cancellation() const noexcept { return cancelledBy_; }

  /// Whether a quota has ended it. Unread, that is a failure.
  [[nodiscard]] bool hasExpired() const noexcept { return (flags_.load() & expired) != 0; }
  void markExpired() noexcept { flags_.fetch_or(expired); }
  [[nodiscard]] virtual std::optional<TaskTimes> times() const noexcept { return std::nullopt; }

  [[nodiscard]] bool wasRead() const noexcept { return (flags_.load() & read) != 0; }

  // For the reader.
  Payload& take();
  Payload& peek();
  void markRead() noexcept { flags_.fetch_or(read); }
  void abandon() noexcept;

 protected:
  explicit Completion(HasReader reader) noexcept
      : flags_(reader == HasReader::yes ? 0 : abandoned) {}
  virtual ~Completion() = default;

  [[nodiscard]] virtual WaitReason reasonToWait() const noexcept { return WaitReason::join; }

  // For whoever does the work.
  [[nodiscard]] bool hasReader() const noexcept { return (flags_.load() & abandoned) == 0; }
  [[nodiscard]] const std::exception_ptr& failure() const noexcept { return error_; }
  void leaveReportingToOthers() noexcept { flags_.fetch_or(reportedElsewhere); }
  [[nodiscard]] Payload& payload() const noexcept { return *payload_; }
  /// Its table of virtual functions, which a program without RTTI has too.
  [[nodiscard]] const void* payloadType() const noexcept {
    const void* table = nullptr;
    std::memcpy(&table, static_cast<const void*>(payload_), sizeof table);
    return table;
  }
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
  std::atomic<std::uint8_t>
      flags_;  // `ended` is the worker's, under the lock; the rest the reader's.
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
