#pragma once

#include <atomic>
#include <cstddef>
#include <weft/mutex.hpp>

namespace weft {

/// A `Mutex` that its holder may lock again. The holder is a virtual thread, not its carrier.
class WEFT_API RecursiveMutex {
 public:
  constexpr RecursiveMutex() noexcept = default;

  void lock() noexcept;
  [[nodiscard]] bool try_lock() noexcept;
  void unlock() noexcept;

 private:
  [[nodiscard]] bool heldByCaller() const noexcept;
  void enter() noexcept;

  Mutex mutex_;
  std::atomic<const void*> holder_{nullptr};  // Written by the holder.
  std::size_t depth_ = 0;
};

}  // namespace weft
