#pragma once

// The sends and receives of one carrier's fibers, made together in one io_uring_enter.
//
// None of them waits, so all are complete when that call returns: no buffer stays lent to the
// kernel, and closing a socket has nothing to cancel. Until the flush they stay in this list and
// out of the submission queue, where the unblocker could not get at them if the carrier got stuck.

#include <memory>

#include "sched/src/base/counter.hpp"
#include "sched/src/queue/owner_check.hpp"
#include "sched/src/sync/waiter.hpp"
#include "transfer.hpp"

namespace weft::detail {

class Ring;

class CallBatch {
 public:
  static constexpr unsigned ringEntries = 64;

  /// Without a ring there is no batching.
  explicit CallBatch(std::unique_ptr<Ring> ring) noexcept;
  ~CallBatch();
  CallBatch(const CallBatch&) = delete;
  CallBatch& operator=(const CallBatch&) = delete;

  // Only the owning carrier may call these.

  [[nodiscard]] bool usable() const noexcept { return usable_; }
  [[nodiscard]] bool empty() const noexcept { return !pending_.load(); }

  /// The caller must be a fiber. Parks until the next flush, whatever its deadline or cancellation,
  /// and returns the call's result.
  long join(const Transfer& transfer) noexcept;

  /// See `Poller::tryAccept`. It is no part of the batch, but borrows its ring.
  std::optional<long> tryAccept(int listener, sockaddr* peer, socklen_t* size, int flags) noexcept;

  /// Returns how many calls it made.
  std::size_t flush() noexcept;

  // Any thread may call these.

  /// Makes the calls one by one. Returns how many.
  std::size_t takeOver() noexcept;

  [[nodiscard]] std::uint64_t batches() const noexcept { return batches_.read(); }
  [[nodiscard]] std::uint64_t batchedCalls() const noexcept { return batchedCalls_.read(); }

 private:
  struct Call;
  using Calls = IntrusiveList<Call>;

  Calls takeAll() noexcept;
  std::size_t submit(Calls& calls) noexcept;
  static std::size_t callOneByOne(Calls& calls) noexcept;

  std::unique_ptr<Ring> ring_;
  bool usable_;
  AdaptiveLock lock_;
  Calls calls_ WEFT_GUARDED_BY(lock_);
  std::atomic<bool> pending_{false};  // Written under the lock.
  Counter batches_;
  Counter batchedCalls_;
  OwnerCheck owner_;
};

}  // namespace weft::detail
