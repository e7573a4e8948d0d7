#pragma once

#include <cstdint>
#include <weft/detail/export.hpp>

namespace weft {

enum class CancelReason : std::uint8_t { requested, shutdown, timeQuota, cpuQuota, replaced };

/// The enumerator's name.
WEFT_API const char* toString(CancelReason reason) noexcept;

/// What each wait of a cancelled thread throws. It is not a `std::exception`, so a loop
/// that logs errors and tries again does not swallow it.
class WEFT_API Cancelled {
 public:
  explicit Cancelled(CancelReason reason) noexcept : reason_(reason) {}

  [[nodiscard]] CancelReason reason() const noexcept { return reason_; }

 private:
  CancelReason reason_;
};

/// While it lives, the calling thread's waits run their course and do not throw `Cancelled`.
/// A cancellation is kept, and reaches the first wait after the guard. Guards nest.
class WEFT_API Uncancellable {
 public:
  [[nodiscard]] Uncancellable() noexcept;
  ~Uncancellable();
  Uncancellable(const Uncancellable&) = delete;
  Uncancellable& operator=(const Uncancellable&) = delete;
};

}  // namespace weft
