#include "stdio_lock.hpp"

#include "hooks/src/base/hook.hpp"
#include "hooks/src/sync/contention.hpp"

namespace weft::hooks {
namespace {

using glibc::StreamLock;

constinit Buckets<256> streamBuckets{};
constinit ParkingLot streamWaiters(streamBuckets, WaitReason::stream);

/// A waiter's claim to be the one fiber that waits for its stream in the kernel.
class Sentry {
 public:
  explicit Sentry(const FILE* stream) noexcept : stream_(stream) {}
  Sentry(const Sentry&) = delete;
  Sentry& operator=(const Sentry&) = delete;

  ~Sentry() {
    if (!posted_) return;
    const LockGuard held(lock);
    Sentry** link = &first;
    while (*link != this) link = &(*link)->next_;
    *link = next_;
  }

  /// Returns false if the stream has a sentry.
  bool tryPost() noexcept {
    const LockGuard held(lock);
    for (const Sentry* other = first; other; other = other->next_) {
      if (other->stream_ == stream_) return false;
    }
    next_ = std::exchange(first, this);
    posted_ = true;
    return true;
  }

  [[nodiscard]] bool posted() const noexcept { return posted_; }

 private:
  static inline constinit AdaptiveLock lock;
  static inline constinit Sentry* first WEFT_GUARDED_BY(lock) = nullptr;

  const FILE* stream_;
  Sentry* next_ = nullptr;
  bool posted_ = false;
};

bool tryLockStream(FILE* stream) noexcept {
  if (libc().ftrylockfile(stream) != 0) return false;
  StreamLock::of(*stream).mark();
  return true;
}

void lockStreamInKernel(FILE* stream) noexcept {
  libc().flockfile(stream);
  StreamLock::of(*stream).mark();
}

[[gnu::noinline]] void lockStreamSlow(FILE* stream, const void* caller) noexcept {
  if (!mayPark(caller)) return lockStreamInKernel(stream);
  const StreamLock& lock = StreamLock::of(*stream);
  // Most calls only copy to the buffer, which takes less time than a park.
  if (spinToTake([&] { return !lock.looksLocked() && tryLockStream(stream); })) return;
  Sentry sentry(stream);
  contend(streamWaiters, stream, {},
          [&] { return tryLockStream(stream) || (!lock.marked() && sentry.tryPost()); });
  if (sentry.posted()) lockStreamInKernel(stream);
}

void deferToOverdueWaiter(FILE* stream, const void* caller) noexcept {
  if (streamWaiters.overdue(stream)) [[unlikely]]
    letOverdueWaiterRun(streamWaiters, stream, caller);
}

}  // namespace

StdioGuard::StdioGuard(FILE* stream, const void* caller) noexcept {
  if (!stream || glibc::isLockedByCaller(*stream) || StreamLock::of(*stream).heldByCaller()) return;
  // A loop of stdio calls spends its time in libc, where it cannot be preempted.
  const CarrierHead* here = CarrierHead::current();
  if (here && here->sliceExpired.load() && mayPark(caller)) yieldIfSliceExpired();
  deferToOverdueWaiter(stream, caller);

  locked_ = stream;
  const bool staysInLibc = glibc::hasDescriptor(*stream);
  if (staysInLibc) notPreempted_.emplace();
  if (tryLockStream(stream)) [[likely]]
    return;
  notPreempted_.reset();
  lockStreamSlow(stream, caller);
  if (staysInLibc) notPreempted_.emplace();
}

StdioGuard::~StdioGuard() {
  // A callback may have forked, which unlocks the child's streams.
  if (!locked_ || !StreamLock::of(*locked_).heldByCaller()) return;
  StreamLock::of(*locked_).unmark();
  libc().funlockfile(locked_);
  fenceAfterAtomic();
  streamWaiters.wake(locked_, 1);
}

WEFT_HOOK void flockfile(FILE* stream) noexcept {
  if (!callingFiber()) return libc().flockfile(stream);
  if (!StreamLock::of(*stream).heldByCaller()) deferToOverdueWaiter(stream, WEFT_CALLER);
  if (!tryLockStream(stream)) lockStreamSlow(stream, WEFT_CALLER);
}

WEFT_HOOK int ftrylockfile(FILE* stream) noexcept {
  if (!callingFiber()) return libc().ftrylockfile(stream);
  return tryLockStream(stream) ? 0 : EBUSY;
}

WEFT_HOOK void funlockfile(FILE* stream) noexcept {
  StreamLock& lock = StreamLock::of(*stream);
  if (!lock.marked()) return libc().funlockfile(stream);
  lock.unmark();
  libc().funlockfile(stream);
  // An inner unlock changes nothing atomically, but may have removed the last mark.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  streamWaiters.wake(stream, 1);
}

}  // namespace weft::hooks
