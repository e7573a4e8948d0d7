// The handles of a pool and of its leases.

#include <stdexcept>
#include <utility>
#include <weft/resource_pool.hpp>
#include <weft/with_timeout.hpp>

#include "pool_core.hpp"

namespace weft::detail {

AnyLease& AnyLease::operator=(AnyLease&& other) noexcept {
  if (this == &other) return *this;
  release();
  pool_ = std::move(other.pool_);
  slot_ = std::exchange(other.slot_, nullptr);
  resource_ = std::exchange(other.resource_, nullptr);
  exceptionsBefore_ = other.exceptionsBefore_;
  return *this;
}

void AnyLease::release() noexcept { end(std::uncaught_exceptions() <= exceptionsBefore_); }

void AnyLease::discard() noexcept { end(false); }

void AnyLease::end(bool reusable) noexcept {
  if (!pool_) return;
  const std::shared_ptr<PoolCore> pool = std::move(pool_);
  PoolCore::OwnedSlot slot(std::exchange(slot_, nullptr));
  resource_ = nullptr;
  if (reusable) {
    pool->giveBack(std::move(slot));
  } else {
    pool->discard(std::move(slot));
  }
}

AnyPool::AnyPool(ResourcePoolOptions options, std::function<AnyResource()> make,
                 std::function<bool(void*)> isSound)
    : core_(std::make_shared<PoolCore>(options, std::move(make), std::move(isSound))) {
  core_->open();
}

void AnyPool::clear() noexcept { std::shared_ptr(core_)->clear(); }

void AnyPool::failWaiting(const std::exception_ptr& error) {
  if (!error) throw std::invalid_argument("weft: failWaiting needs an exception");
  std::shared_ptr(core_)->failWaiting(error);
}

AnyPool::~AnyPool() { core_->close(); }

ResourcePoolStats AnyPool::stats() const noexcept { return core_->stats(); }

AnyLease AnyPool::lease(Deadline deadline, std::error_code* error) {
  std::shared_ptr<PoolCore> core = core_;
  std::error_code failure;
  PoolCore::OwnedSlot slot = core->acquire(deadline, error ? *error : failure);
  if (failure == std::errc::timed_out) throw TimedOut();
  if (failure) throw Rejected("weft: too many threads wait for the resource pool");
  AnyLease lease;
  if (!slot) return lease;
  lease.pool_ = std::move(core);
  lease.resource_ = slot->resource.get();
  lease.slot_ = slot.release();
  lease.exceptionsBefore_ = std::uncaught_exceptions();
  return lease;
}

}  // namespace weft::detail
