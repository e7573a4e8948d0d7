#pragma once

namespace weft::detail {

/// What an entry of the unblocker's ring has as its user data, unless nobody wants its result.
class RingRequest {
 public:
  virtual void complete(int result) noexcept = 0;

 protected:
  ~RingRequest() = default;
};

}  // namespace weft::detail
