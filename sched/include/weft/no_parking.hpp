#pragma once

#include <weft/detail/export.hpp>

namespace weft {

/// While it lives, no other virtual thread runs on the caller's carrier: the caller is not
/// preempted, each wait blocks the carrier as it would an ordinary thread, and `yield` does
/// nothing. It is for code that changes the OS thread's state in the kernel, such as its
/// capabilities.
///
/// Guards nest; on an ordinary thread they do nothing.
class WEFT_API NoParking {
 public:
  [[nodiscard]] NoParking() noexcept;
  ~NoParking();
  NoParking(const NoParking&) = delete;
  NoParking& operator=(const NoParking&) = delete;
};

}  // namespace weft
