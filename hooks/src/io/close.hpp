#pragma once

namespace weft::hooks {

/// Deals with the calls that fibers are making on descriptors. Close those while it lives.
class Closing {
 public:
  Closing(int descriptor, const void* caller) noexcept;
  Closing(unsigned first, unsigned last, const void* caller) noexcept;
  ~Closing();
  Closing(const Closing&) = delete;
  Closing& operator=(const Closing&) = delete;

 private:
  unsigned first_;
  unsigned last_;
};

}  // namespace weft::hooks
