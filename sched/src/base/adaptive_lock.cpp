#include "adaptive_lock.hpp"

#include "thread_local.hpp"

namespace weft::detail {
namespace {

WEFT_THREAD_LOCAL int locksHeld = 0;

}  // namespace

bool AdaptiveLock::anyHeldByCaller() noexcept { return locksHeld != 0; }

WEFT_UNSANITIZED void AdaptiveLock::countHeld(int change) noexcept { locksHeld += change; }

// Exempt from the analysis for the same reason as `lock`.
[[gnu::noinline]] void AdaptiveLock::lockSlow() noexcept WEFT_NO_THREAD_SAFETY_ANALYSIS {
  // In all about as long as the longest section, so only a descheduled holder sends others to
  // sleep. The pauses double, which leaves a holder that comes straight back its cache line.
  constexpr int maxPause = 128;
  for (int pause = 4; pause <= maxPause; pause *= 2) {
    for (int i = 0; i < pause; ++i) relaxCpu();
    if (state_.load() == free && try_lock()) return;
  }
  CriticalSection::enter();
  CarrierHead* carrier = CarrierHead::current();
  if (carrier) carrier->waitsForLock.store(true, std::memory_order_relaxed);
  while (state_.exchange(contended) != free) futexWait(state_, contended);
  if (carrier) carrier->waitsForLock.store(false, std::memory_order_relaxed);
  if (assertionsEnabled) countHeld(1);
  tsanAcquireIfUninstrumented(this);
}

}  // namespace weft::detail
