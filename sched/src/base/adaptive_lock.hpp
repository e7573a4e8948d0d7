#pragma once

#include <mutex>
#include <weft/detail/wait_state.hpp>

#include "kernel.hpp"
#include "sanitizers.hpp"

namespace weft::detail {

inline bool ShortLock::try_lock() noexcept {
  std::uint32_t expected = free;
  if (!state_.compare_exchange_strong(expected, held)) return false;
  noteAcquire(this);
  return true;
}

inline void ShortLock::lock() noexcept {
  if (!try_lock()) [[unlikely]]
    lockSlow();
}

inline void ShortLock::unlock() noexcept {
  noteRelease(this);
  if (state_.exchange(free) == contended) [[unlikely]]
    futexWake(&state_);
}

}  // namespace weft::detail
