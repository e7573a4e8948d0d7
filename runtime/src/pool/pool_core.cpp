// How a pool lends its resources and takes them back.

#include "pool_core.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>
#include <weft/future.hpp>
#include <weft/with_timeout.hpp>

#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {
namespace {

// With its caller's time up, a check would fail whatever the resource is like.
constexpr std::chrono::milliseconds minTimeToCheck{100};

void requireOfPool(bool holds, const char* rule) {
  if (!holds) throw std::invalid_argument(std::string("weft: a ResourcePool's ") + rule);
}

}  // namespace

PoolCore::PoolCore(ResourcePoolOptions options, std::function<AnyResource()> make,
                   std::function<bool(void*)> isSound)
    : options_(options), make_(std::move(make)), isSound_(std::move(isSound)) {
  auto isPositive = [](std::optional<Duration> time) {
    return !time || time->nanoseconds().count() > 0;
  };
  requireOfPool(options.size != 0, "size must not be zero");
  requireOfPool(isPositive(options.makeTimeout), "makeTimeout must be more than zero");
  requireOfPool(options.minIdle <= options.size, "minIdle must not be more than its size");
  requireOfPool(isPositive(options.idleTimeout),
                "idleTimeout must be more than zero; leave it out for none");
  requireOfPool(isPositive(options.maxLifetime),
                "maxLifetime must be more than zero; leave it out for none");
}

PoolCore::OwnedSlot PoolCore::acquire(Deadline deadline, std::error_code& error) {
  Parker::enterWait();
  Scheduler::instance();
  for (OwnedSlot rejected;;) {
    PoolRequest request;
    error = obtain(request, deadline, std::move(rejected));
    if (error) return nullptr;
    try {
      if (request.failure) std::rethrow_exception(std::exchange(request.failure, nullptr));
      if (!request.slot) throw TaskCancelled(CancelReason::shutdown);
      if (request.fresh || passesCheck(request.slot, deadline)) return std::move(request.slot);
    } catch (const TimedOut& timedOut) {
      error = timedOut.code();
      return nullptr;
    }
    rejected = std::move(request.slot);
  }
}

// Fills in the answer of `request`, or returns an error. A caller that brings a resource which has
// failed its check keeps its turn.
std::error_code PoolCore::obtain(PoolRequest& request, Deadline deadline, OwnedSlot rejected) {
  if (rejected) {
    const Uncancellable destructorMayWait;
    rejected->resource.reset();
  }
  UniqueLock held(lock_);
  if (rejected) {
    --slotCount_;
    --leasedCount_;
  }
  if (closed_) return {};
  if (PoolSlot* newest = idle_.back()) {  // It is the likeliest to be sound.
    request.slot = takeIdle(*newest);
    ++leasedCount_;
  } else if (rejected) {
    requests_.pushFront(request);
    makerless_.pushFront(request);
  } else if (requestCount_ < unleased() || waiting() < options_.maxWaiting.value_or(SIZE_MAX)) {
    requests_.pushBack(request);
    makerless_.pushBack(request);
  } else {
    return std::make_error_code(std::errc::resource_unavailable_try_again);
  }
  const bool queued = !request.slot;
  if (queued) ++requestCount_;
  const bool lacks = lacksThread();
  held.unlock();
  if (lacks) startThreads();
  return queued ? awaitAnswer(request, deadline) : std::error_code();
}

std::error_code PoolCore::awaitAnswer(PoolRequest& request, Deadline deadline) {
  Waiter waiter(Parker::current());
  Wakeups none;
  UniqueLock held(lock_);
  if (!requests_.contains(request)) return {};
  const WaitOutcome outcome =
      parkIn(request.caller, waiter, held, {.reason = WaitReason::resource, .deadline = deadline});
  if (outcome == WaitOutcome::notified) return {};

  held.lock();
  // An answer that came as the wait ended still counts, and the next wait sees any cancellation.
  if (!requests_.contains(request)) return {};
  dequeue(request, none);
  held.unlock();
  if (outcome == WaitOutcome::cancelled) waiter.parker.throwCancelled();
  return std::make_error_code(std::errc::timed_out);
}

// Destroys the resource if it throws.
bool PoolCore::passesCheck(OwnedSlot& slot, Deadline deadline) try {
  if (slot->endOfLife.passed()) return false;
  if (!isSound_) return true;
  return withTimeout(std::max(deadline.when(), Deadline(minTimeToCheck).when()), [&] {
    if (isSound_(slot->resource.get())) return true;
    // A check that failed because of a cancellation must not fail the other resources too.
    Parker::enterWait();
    return false;
  });
} catch (...) {
  discard(std::move(slot));
  throw;
}

void PoolCore::dequeue(PoolRequest& request, Wakeups& wakeups) noexcept {
  requests_.remove(request);
  --requestCount_;
  if (request.making) {
    request.making->madeFor = nullptr;
  } else {
    makerless_.remove(request);
  }
  wakeups.claimOne(request.caller);
}

void PoolCore::failWaiting(const std::exception_ptr& failure) noexcept {
  Wakeups wakeups;
  const LockGuard held(lock_);
  while (PoolRequest* request = requests_.front()) {
    request->failure = failure;
    dequeue(*request, wakeups);
  }
}

// Gives a resource to `request`, or with null to the first in the queue, or else keeps it idle.
// Leaves it in `slot` if it is to be destroyed.
void PoolCore::place(OwnedSlot& slot, PoolRequest* request, bool fresh, Wakeups& wakeups) noexcept {
  if (closed_ || slot->generation != generation_ || (!fresh && slot->endOfLife.passed())) return;
  if (!request) request = requests_.front();
  if (request) {
    request->slot = std::move(slot);
    request->fresh = fresh;
    ++leasedCount_;
    dequeue(*request, wakeups);
    return;
  }
  if (options_.idleTimeout) slot->endOfIdling = *options_.idleTimeout;
  planUpkeep(slot->endOfLife, wakeups);
  idle_.pushBack(*slot.release());
  ++idleCount_;
  planUpkeep(endOfSurplus(), wakeups);
}

PoolCore::OwnedSlot PoolCore::takeIdle(PoolSlot& slot) noexcept {
  idle_.remove(slot);
  --idleCount_;
  return OwnedSlot(&slot);
}

void PoolCore::giveBack(OwnedSlot slot) noexcept {
  bool lacks = false;
  {
    Wakeups wakeups;
    const LockGuard held(lock_);
    --leasedCount_;
    place(slot, nullptr, false, wakeups);
    lacks = lacksThread();
  }
  if (slot) {
    destroy(std::move(slot));
  } else if (lacks) {
    startThreads();
  }
}

void PoolCore::discard(OwnedSlot slot) noexcept {
  {
    const LockGuard held(lock_);
    --leasedCount_;
  }
  destroy(std::move(slot));
}

void PoolCore::destroy(OwnedSlot slot) noexcept {
  const Uncancellable destructorMayWait;
  slot.reset();
  {
    const LockGuard held(lock_);
    --slotCount_;
  }
  startThreads();
}

ResourcePoolStats PoolCore::stats() noexcept {
  if (options_.minIdle != 0)
    startThreads();  // The caller may be waiting for a dormant pool to fill.
  const LockGuard held(lock_);
  return {idleCount_, slotCount_ - idleCount_, waiting()};
}

}  // namespace weft::detail
