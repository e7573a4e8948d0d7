#pragma once

#include <mutex>
#include <weft/detail/wait_state.hpp>

#include "assert.hpp"
#include "kernel.hpp"
#include "sanitizers.hpp"

namespace weft::detail {

inline bool AdaptiveLock::try_lock() noexcept {
  std::uint32_t expected = free;
  if (!state_.compare_exchange_strong(expected, held)) return false;
  tsanAcquireIfUninstrumented(this);
  if (assertionsEnabled) countHeld(1);
  return true;
}

inline void AdaptiveLock::lock() noexcept {
  if (!try_lock()) [[unlikely]]
    lockSlow();
}

inline void AdaptiveLock::unlock() noexcept {
  WEFT_ASSERT(state_.load() != free);
  if (assertionsEnabled) countHeld(-1);
  tsanReleaseIfUninstrumented(this);
  if (state_.exchange(free) == contended) [[unlikely]]
    futexWake(&state_);
}

}  // namespace weft::detail
