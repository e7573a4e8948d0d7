// The pool has one slot for each resource. A free slot goes straight to the first waiter, so a
// newcomer cannot overtake. The slot's holder then takes an idle resource or makes one, outside the
// lock.

#include <vector>
#include <weft/resource_pool.hpp>

#include "sched/src/sync/waiter.hpp"

namespace weft::detail {

class PoolCore {
 public:
  PoolCore(ResourcePoolOptions options, std::function<AnyResource()> make,
           std::function<bool(void*)> isSound)
      : options_(options), make_(std::move(make)), isSound_(std::move(isSound)) {
    if (options.size == 0)
      throw std::invalid_argument("weft: a ResourcePool's size must not be zero");
  }

  static AnyLease lease(std::shared_ptr<PoolCore> self, Deadline deadline, std::error_code& error) {
    AnyLease lease;
    error = self->acquireSlot(deadline);
    if (error) return lease;
    lease.pool_ = std::move(self);
    lease.exceptionsBefore_ = std::uncaught_exceptions();
    try {
      lease.pool_->supply(lease.resource_, deadline);
    } catch (const TimedOut& timedOut) {
      error = timedOut.code();
      lease.discard();
    }
    return lease;
  }

  // Frees a slot. Returns the resource if the pool does not keep it, for the caller to destroy.
  AnyResource releaseSlot(AnyResource resource) noexcept {
    Wakeups wakeups;
    const LockGuard held(lock_);
    if (resource && !closed_) idle_.push_back(std::move(resource));
    if (wakeups.claimOne(waiters_)) {
      --waiting_;
    } else {
      --leased_;
    }
    return resource;
  }

  std::vector<AnyResource> close() noexcept {
    const LockGuard held(lock_);
    closed_ = true;
    return std::move(idle_);
  }

  ResourcePoolStats stats() noexcept {
    const LockGuard held(lock_);
    return {idle_.size(), leased_, waiting_};
  }

 private:
  // Grows `idle_` for one more lease, so that giving a resource back never allocates. It unlocks
  // `held` while it allocates.
  void reserveIdle(UniqueLock& held) WEFT_REQUIRES(lock_, held) {
    while (leased_ < options_.size && idle_.capacity() <= leased_) {
      const std::size_t capacity = 2 * leased_ + 1;
      held.unlock();
      {
        std::vector<AnyResource> larger;
        larger.reserve(capacity);
        held.lock();
        if (idle_.capacity() < capacity) {
          for (AnyResource& resource : idle_) larger.push_back(std::move(resource));
          idle_.swap(larger);
        }
        held.unlock();
      }
      held.lock();
    }
  }

  std::error_code acquireSlot(Deadline deadline) {
    Waiter waiter(Parker::enterWait());
    UniqueLock held(lock_);
    reserveIdle(held);
    if (leased_ < options_.size) {
      ++leased_;
      return {};
    }
    if (waiting_ >= options_.maxWaiting.value_or(SIZE_MAX)) {
      return std::make_error_code(std::errc::resource_unavailable_try_again);
    }
    ++waiting_;
    const WaitOutcome outcome =
        parkIn(waiters_, waiter, held, {.reason = WaitReason::semaphore, .deadline = deadline});
    if (outcome == WaitOutcome::notified) return {};

    held.lock();
    --waiting_;
    held.unlock();
    if (outcome == WaitOutcome::cancelled) waiter.parker.throwCancelled();
    return std::make_error_code(std::errc::timed_out);
  }

  // The newest first: it is the likeliest to be sound.
  AnyResource takeIdle() noexcept {
    const LockGuard held(lock_);
    if (idle_.empty()) return {nullptr, nullptr};
    AnyResource newest = std::move(idle_.back());
    idle_.pop_back();
    return newest;
  }

  void supply(AnyResource& resource, Deadline deadline) {
    // With its time up, a check would fail whatever the resource is like.
    const Deadline forChecks = std::max(deadline.when(), Deadline(minTimeToCheck).when());
    withTimeout(forChecks, [&] {
      for (resource = takeIdle(); resource && !isSound_(resource.get()); resource = takeIdle()) {
        {
          const Uncancellable destructorMayWait;
          resource.reset();
        }
        // A check that failed because of a cancellation must not fail the other resources too.
        Parker::enterWait();
      }
    });
    if (!resource) withTimeout(deadline, [&] { resource = make_(); });
  }

  static constexpr std::chrono::milliseconds minTimeToCheck{100};

  const ResourcePoolOptions options_;
  const std::function<AnyResource()> make_;
  const std::function<bool(void*)> isSound_;
  AdaptiveLock lock_;
  std::vector<AnyResource> idle_ WEFT_GUARDED_BY(lock_);
  WaitQueue waiters_ WEFT_GUARDED_BY(lock_);
  std::size_t leased_ WEFT_GUARDED_BY(lock_) = 0;
  std::size_t waiting_ WEFT_GUARDED_BY(lock_) = 0;
  bool closed_ WEFT_GUARDED_BY(lock_) = false;
};

AnyLease& AnyLease::operator=(AnyLease&& other) noexcept {
  if (this == &other) return *this;
  release();
  pool_ = std::move(other.pool_);
  resource_ = std::move(other.resource_);
  exceptionsBefore_ = other.exceptionsBefore_;
  return *this;
}

void AnyLease::release() noexcept {
  if (!pool_) return;
  const Uncancellable destructorMayWait;
  if (std::uncaught_exceptions() > exceptionsBefore_) resource_.reset();
  std::exchange(pool_, nullptr)->releaseSlot(std::move(resource_));
}

void AnyLease::discard() noexcept {
  const Uncancellable destructorMayWait;
  resource_.reset();
  release();
}

AnyPool::AnyPool(ResourcePoolOptions options, std::function<AnyResource()> make,
                 std::function<bool(void*)> isSound)
    : core_(std::make_shared<PoolCore>(options, std::move(make), std::move(isSound))) {}

AnyPool::~AnyPool() {
  const Uncancellable destructorsMayWait;
  core_->close();
}

ResourcePoolStats AnyPool::stats() const noexcept { return core_->stats(); }

AnyLease AnyPool::lease(Deadline deadline, std::error_code* error) {
  std::error_code failure;
  AnyLease lease = PoolCore::lease(core_, deadline, error ? *error : failure);
  if (failure == std::errc::timed_out) throw TimedOut();
  if (failure) throw Rejected("weft: too many threads wait for the resource pool");
  return lease;
}

}  // namespace weft::detail
