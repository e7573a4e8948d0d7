#pragma once

#include <weft/detail/export.hpp>

namespace weft {

/// Keeps the calling virtual thread on its carrier while it lives. It still parks and is preempted,
/// and other virtual threads use the carrier meanwhile. Guards nest; on an ordinary thread they do
/// nothing.
class WEFT_API Pinned {
 public:
  [[nodiscard]] Pinned() noexcept;
  ~Pinned();
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;
};

}  // namespace weft
