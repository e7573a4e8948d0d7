#include "adaptive_lock.hpp"

namespace weft::detail {

[[gnu::noinline]] void AdaptiveLock::lockSlow() noexcept {
  // About as long as the longest section, so only a descheduled holder sends others to sleep.
  constexpr int spins = 200;
  for (int i = 0; i < spins; ++i) {
    relaxCpu();
    if (state_.load() == free && try_lock()) return;
  }
  while (state_.exchange(contended) != free) futexWait(state_, contended);
  tsanAcquireIfUninstrumented(this);
}

}  // namespace weft::detail
