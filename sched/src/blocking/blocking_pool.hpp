#pragma once

#include <array>
#include <exception>
#include <memory>
#include <span>
#include <weft/deadline.hpp>

#include "sched/src/base/adaptive_lock.hpp"
#include "sched/src/fiber/parker.hpp"

namespace weft::detail {

/// A call to be made on an ordinary thread. The pool's lock guards its private fields.
class BlockingJob : public ListLinks<BlockingJob> {
 public:
  virtual void run() noexcept = 0;

 protected:
  ~BlockingJob() = default;

 private:
  friend class BlockingPool;

  bool done_ = false;
  WaitQueue caller_;
  std::exception_ptr refusal_;         // Why the job was never run.
  std::shared_ptr<BlockingJob> self_;  // Set if its caller may leave before it ends.
};

template <class Call>
class CallJob final : public BlockingJob {
 public:
  explicit CallJob(Call call) noexcept : call_(std::move(call)) {}

  void run() noexcept override { call_(); }

 private:
  Call call_;
};

/// Ordinary threads for calls that cannot park. It has none until it needs one, grows up to its
/// cap, queues beyond that, and loses each thread that has been idle for two seconds.
class BlockingPool {
 public:
  explicit BlockingPool(std::size_t maxThreads) noexcept : maxThreads_(maxThreads) {}

  /// Parks until the job has run. When the caller is cancelled, a job that has not started never
  /// does, and one that has is waited for; then it throws `Cancelled`. Throws `std::system_error`
  /// if the pool has no thread and cannot start one.
  void run(BlockingJob& job);

  /// Like `run`, but a job that has started counts as done despite a timeout or cancellation. Only
  /// a job that never ran gives `timedOut` or `cancelled`.
  WaitOutcome runOrWithdraw(BlockingJob& job, Deadline deadline);

  /// The same as `run` for a job that uses nothing of the caller's or the program's. At the
  /// deadline (false) or on cancellation, a running job is left to end by itself.
  WEFT_FOR_HOOKS bool runOrAbandon(const std::shared_ptr<BlockingJob>& job, Deadline deadline);

  /// The kernel's ids of the threads that run the program's jobs, as many as fit into `room`. Zero
  /// stands for one that is on its way to a job.
  [[nodiscard]] std::span<const pid_t> busyThreads(std::span<pid_t> room) noexcept;

  [[nodiscard]] std::size_t threadCount() noexcept;
  [[nodiscard]] std::size_t queuedCount() noexcept;
  /// Whether any job is queued, or has yet to wake its caller.
  [[nodiscard]] bool hasJobs() noexcept;

 private:
  struct IdleThread;
  struct BusyThread;

  bool submit(BlockingJob& job) noexcept;
  bool await(BlockingJob& job, Deadline deadline);
  bool withdraw(BlockingJob& job) noexcept;
  void grow() noexcept;
  void work() noexcept;
  void runNext(BusyThread& self, UniqueLock& held) noexcept WEFT_REQUIRES(lock_, held);
  bool awaitJob(UniqueLock& held) noexcept WEFT_REQUIRES(lock_, held);
  [[nodiscard]] bool needsThread() const noexcept WEFT_REQUIRES(lock_);

  std::size_t maxThreads_;

  AdaptiveLock lock_;
  IntrusiveList<BlockingJob> queue_ WEFT_GUARDED_BY(lock_);
  // Newest first, so that the surplus grows old.
  IntrusiveList<IdleThread> idle_ WEFT_GUARDED_BY(lock_);
  std::size_t queued_ WEFT_GUARDED_BY(lock_) = 0;
  std::size_t running_ WEFT_GUARDED_BY(lock_) = 0;
  std::size_t threads_ WEFT_GUARDED_BY(lock_) = 0;
  // New threads that have yet to look at the queue.
  std::size_t starting_ WEFT_GUARDED_BY(lock_) = 0;
  // Woken threads that have yet to look at the queue.
  std::size_t woken_ WEFT_GUARDED_BY(lock_) = 0;
  IntrusiveList<BusyThread> busy_ WEFT_GUARDED_BY(lock_);  // With jobs that cannot be abandoned.
};

/// The process's pools. They are apart so that one kind of call cannot starve another.
class BlockingPools {
 public:
  explicit BlockingPools(std::size_t maxBlockingThreads) noexcept
      : calls(maxBlockingThreads), files(maxBlockingThreads), lookups(maxBlockingThreads) {}

  /// Starts the runtime if need be, and throws as `Scheduler::instance` does.
  WEFT_FOR_HOOKS static BlockingPools& instance();
  /// Makes these the process's. Call it before the scheduler is published.
  void publish() noexcept;

  [[nodiscard]] std::array<BlockingPool*, 4> all() noexcept {
    return {&calls, &files, &lookups, &longWaits};
  }

  BlockingPool calls;            ///< For `blocking`.
  BlockingPool files;            ///< For file calls that no ring takes.
  BlockingPool lookups;          ///< For `getaddrinfo` and `getnameinfo`.
  BlockingPool longWaits{4096};  ///< See long_wait.hpp.
};

}  // namespace weft::detail
