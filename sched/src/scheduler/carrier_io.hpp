#pragma once

#include <atomic>

namespace weft::detail {

/// All that a carrier knows of I/O.
class CarrierIo {
 public:
  // For the carrier, on its own stack. Each wakes the threads whose I/O is ready.

  /// Collects readiness without waiting.
  virtual void poll() noexcept = 0;
  /// Waits for readiness or for `interrupt`, unless `asleep` has already been cleared.
  virtual void sleep(const std::atomic<bool>& asleep) noexcept = 0;

  // For other threads.

  /// Ends a `sleep`. The caller has cleared `asleep`.
  virtual void interrupt() noexcept = 0;
  /// While a carrier is stuck, someone else polls for it.
  virtual void setStuck(bool stuck) noexcept = 0;

 protected:
  ~CarrierIo() = default;
};

}  // namespace weft::detail
