// `hasWaiters` is set and cleared under the queue's lock, and keeps all newcomers out. So the last
// holder to leave while it is set is the only one that can hand the lock on, and the waiters keep
// the mutex alive until it has.

#include <weft/shared_mutex.hpp>

#include "sched/src/fiber/fiber.hpp"
#include "spin.hpp"
#include "waiter.hpp"

namespace weft {

using namespace detail;

// What a waiter asks for. The thread that grants it cannot find out an ordinary thread's id itself.
struct SharedMutex::Request {
  Access access;
  std::uint64_t thread;
};

bool SharedMutex::admits(std::uint64_t state, Access access) noexcept {
  return access == Access::write ? state == 0 : (state & (hasWaiters | writing)) == 0;
}

bool SharedMutex::tryAcquire(Access access) noexcept {
  for (std::uint64_t state = state_.load(); admits(state, access);) {
    if (!state_.compare_exchange_weak(state, state + shareOf(access))) continue;
    tsanAcquireIfUninstrumented(this);
    if (access == Access::write) setWriter(Parker::idOfCaller());
    return true;
  }
  return false;
}

void SharedMutex::acquire(Access access) noexcept {
  yieldIfSliceExpired();
  const auto take = [this, access] { return tryAcquire(access); };
  if (take() || (!(state_.load() & hasWaiters) && spinToTake(take))) return;
  while (!take()) {
    UniqueLock held(queueLock_);
    std::uint64_t state = state_.load();
    if (admits(state, access) || !state_.compare_exchange_strong(state, state | hasWaiters))
      continue;
    Request request{access, Parker::idOfCaller()};
    Waiter waiter(Parker::current(), &request);
    parkIn(waiters_, waiter, held,
           {.reason = WaitReason::mutex, .cancellable = Cancellable::no, .awaited = &writer_});
    return tsanAcquireIfUninstrumented(this);
  }
}

// The lock goes straight to the next writer, or to all the readers ahead of that one.
void SharedMutex::release(Access access) noexcept {
  if (access == Access::write) setWriter(0);
  tsanReleaseIfUninstrumented(this);
  if (state_.fetch_sub(shareOf(access)) - shareOf(access) != hasWaiters) return;

  Wakeups wakeups;
  const LockGuard held(queueLock_);
  std::uint64_t state = 0;
  while (!waiters_.empty()) {
    const Request wanted = *static_cast<Request*>(waiters_.front()->payload);
    if (!admits(state, wanted.access)) break;
    state += shareOf(wanted.access);
    // Named only once it no longer waits, or a dump could find it waiting for itself.
    wakeups.claimOne(waiters_);
    if (wanted.access == Access::write) setWriter(wanted.thread);
  }
  state_.store(waiters_.empty() ? state : state | hasWaiters);
}

}  // namespace weft
