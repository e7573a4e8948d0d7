#pragma once

#include <weft/detail/export.hpp>

namespace weft {

/// While it lives, no other virtual thread runs on the caller's carrier: each wait blocks the
/// carrier as it would an ordinary thread, and `yield` does nothing. It is for code that keeps
/// state in a `thread_local` across a call that could park. Do not wait under it for another
/// virtual thread, which may have no other carrier to run on.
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
