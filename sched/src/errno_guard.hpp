#pragma once

#include <cerrno>

#include "opaque.hpp"

namespace weft::detail {

/// Puts errno back at the end of a scope that calls libc. The scope may switch carriers.
class ErrnoGuard {
 public:
  ErrnoGuard() noexcept : saved_(read()) {}
  ~ErrnoGuard() { write(saved_); }
  ErrnoGuard(const ErrnoGuard&) = delete;
  ErrnoGuard& operator=(const ErrnoGuard&) = delete;

 private:
  WEFT_OPAQUE static int read() noexcept { return errno; }
  WEFT_OPAQUE static void write(int value) noexcept { errno = value; }

  int saved_;
};

}  // namespace weft::detail
