#include "reclaim_guard.hpp"

#include <bit>
#include <utility>

#include "completion.hpp"
#include "sched/src/base/adaptive_lock.hpp"

namespace weft::detail {
namespace {

constinit AdaptiveLock reclaimLock;
constinit std::size_t openGuards WEFT_GUARDED_BY(reclaimLock) = 0;

}  // namespace

constinit std::atomic<std::uintptr_t> ReclaimGuard::deferred{closed};

ReclaimGuard::ReclaimGuard() noexcept {
  const LockGuard held(reclaimLock);
  if (openGuards++ == 0) deferred.store(0);
}

ReclaimGuard::~ReclaimGuard() {
  tsanReleaseIfUninstrumented(&deferred);
  UniqueLock held(reclaimLock);
  if (--openGuards != 0) return;
  auto* next = std::bit_cast<Completion*>(deferred.exchange(closed));
  held.unlock();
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
