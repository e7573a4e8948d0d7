#pragma once

#include <cerrno>

#include "opaque.hpp"

namespace weft::detail {

WEFT_OPAQUE inline int readErrno() noexcept { return errno; }
WEFT_OPAQUE inline void writeErrno(int value) noexcept { errno = value; }

/// Puts errno back at the end of a scope that calls libc. The scope may switch carriers.
class ErrnoGuard {
 public:
  ErrnoGuard() noexcept : saved_(readErrno()) {}
  ~ErrnoGuard() { writeErrno(saved_); }
  ErrnoGuard(const ErrnoGuard&) = delete;
  ErrnoGuard& operator=(const ErrnoGuard&) = delete;

 private:
  int saved_;
};

}  // namespace weft::detail
