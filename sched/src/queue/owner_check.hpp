#pragma once

#include <atomic>
#include <weft/detail/carrier_head.hpp>

#include "sched/src/base/assert.hpp"

namespace weft::detail {

/// Asserts that an object's owner-only functions are all called on one carrier. The first caller
/// becomes the owner. Does nothing in a build without assertions.
class OwnerCheck {
 public:
  void assertOwner() noexcept {
    if constexpr (assertionsEnabled) {
      const CarrierHead* caller = CarrierHead::current();
      if (!owner_.load()) owner_.store(caller);
      WEFT_ASSERT(caller && caller == owner_.load());
    }
  }

 private:
  std::atomic<const CarrierHead*> owner_{nullptr};  // Written once, by the owner.
};

}  // namespace weft::detail
