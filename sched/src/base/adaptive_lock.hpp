#pragma once

#include <mutex>
#include <weft/detail/wait_state.hpp>

#include "kernel.hpp"
#include "sanitizers.hpp"

namespace weft::detail {

inline bool AdaptiveLock::try_lock() noexcept {
  std::uint32_t expected = free;
  if (!state_.compare_exchange_strong(expected, held)) return false;
  tsanAcquireIfUninstrumented(this);
  return true;
}

inline void AdaptiveLock::lock() noexcept {
  if (!try_lock()) [[unlikely]]
    lockSlow();
}

inline void AdaptiveLock::unlock() noexcept {
  tsanReleaseIfUninstrumented(this);
  if (state_.exchange(free) == contended) [[unlikely]]
    futexWake(&state_);
}

}  // namespace weft::detail
