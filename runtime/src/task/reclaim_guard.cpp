#include "reclaim_guard.hpp"

#include <bit>

#include "completion.hpp"

namespace weft::detail {
namespace {

constinit AdaptiveLock reclaimLock;

}  // namespace

constinit std::atomic<std::uintptr_t> ReclaimGuard::deferred{closed};

ReclaimGuard::ReclaimGuard() noexcept : ReclaimGuard(std::unique_lock(reclaimLock)) {}

std::unique_lock<AdaptiveLock> ReclaimGuard::tryLock() noexcept {
  return {reclaimLock, std::try_to_lock};
}

ReclaimGuard::ReclaimGuard(std::unique_lock<AdaptiveLock> held) noexcept : held_(std::move(held)) {
  deferred.store(0);
}

ReclaimGuard::~ReclaimGuard() {
  tsanReleaseIfUninstrumented(&deferred);
  auto* next = std::bit_cast<Completion*>(deferred.exchange(closed));
  tsanAcquireIfUninstrumented(&deferred);
  while (next) std::exchange(next, next->nextDeferred_)->destroy();
}

bool ReclaimGuard::pushDeferred(Completion& unused) noexcept {
  for (std::uintptr_t newest = deferred.load(); newest != closed;) {
    unused.nextDeferred_ = std::bit_cast<Completion*>(newest);
    tsanReleaseIfUninstrumented(&deferred);
    if (deferred.compare_exchange_weak(newest, std::bit_cast<std::uintptr_t>(&unused))) return true;
  }
  return false;
}

}  // namespace weft::detail
