#pragma once

// File calls on their way through the unblocker's ring.
//
// A request finishes as task work on the thread that submitted it, which would interrupt a carrier
// in any system call. So only the unblocker touches the ring, and callers leave their requests
// here.
//
// A request's buffers are the kernel's until its own completion, whatever a cancel returned. So a
// caller that gives up asks for a cancel, and then still waits.
//
// The kernel's worker posts a completion before it lets go of the file. A caller that closed the
// file then would not be its last user, so a lock would outlive the close and an exec would fail
// with ETXTBSY. Each request therefore has an empty one linked to it, which starts only after that.

#include "epoll_set.hpp"
#include "file_call.hpp"
#include "sched/src/base/adaptive_lock.hpp"

namespace weft::detail {

class Ring;

class FileQueue {
 public:
  /// The entries that it wants in the ring, beyond those of others.
  static constexpr unsigned ringEntries = 128;
  /// The kernel starts a thread for each request that has to block, up to this many.
  static constexpr unsigned maxKernelWorkers = 64;

  explicit FileQueue(const WakeupEvent& unblocker) noexcept : unblocker_(unblocker) {}

  /// As `FileCall::offload`, but it runs the epilogue only for a result that is final.
  long perform(const FileCall& call, Deadline deadline, Epilogue& epilogue) noexcept;

  /// Moves requests into the ring, and leaves `spare` entries free. The unblocker calls it after
  /// resetting its wake-up eventfd.
  void fill(Ring& ring, unsigned spare) noexcept;

  /// Queues the pending cancels again. The unblocker calls it when the kernel has refused a
  /// submission. Returns false if there are none.
  bool requeueCancels() noexcept;

 private:
  struct Request;

  void enqueue(Request& request, UniqueLock& held) noexcept WEFT_REQUIRES(lock_) WEFT_RELEASE(held);
  void finish(Request& request, int result) noexcept;

  const WakeupEvent& unblocker_;
  AdaptiveLock lock_;
  // To be submitted, or if they have been, to be cancelled.
  IntrusiveList<Request> queue_ WEFT_GUARDED_BY(lock_);
  IntrusiveList<Request> cancelling_ WEFT_GUARDED_BY(lock_);  // Their cancels are in the ring.
};

}  // namespace weft::detail
